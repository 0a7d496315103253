"""Shows a tensor in a Qt widget of any size, and reads what the widget drew back as a tensor."""

import argparse
import sys

import cuda_gl_interop as cgl
import numpy as np
import torch
from PyQt6.QtGui import QMatrix4x4
from PyQt6.QtOpenGL import QOpenGLTexture, QOpenGLTextureBlitter
from PyQt6.QtOpenGLWidgets import QOpenGLWidget
from PyQt6.QtWidgets import QApplication

WIDTH, HEIGHT = 640, 480


def waves(step: int, device: str) -> torch.Tensor:
    """A picture of 3×H×W, from 0 to 1."""
    x = torch.linspace(0, 9, WIDTH, device=device)
    y = torch.linspace(0, 7, HEIGHT, device=device)[:, None]
    return 0.5 + 0.5 * torch.cos(torch.stack([x + y, x - y, x * y / 4]) - step / 20)


class TensorWidget(QOpenGLWidget):  # type: ignore[misc]
    def __init__(self, device: str, frames: int | None) -> None:
        super().__init__()
        self.device, self.frames, self.step = device, frames, 0
        self.resize(WIDTH, HEIGHT)
        self.frameSwapped.connect(self.update)

    def initializeGL(self) -> None:
        self.texture = QOpenGLTexture(QOpenGLTexture.Target.Target2D)
        self.texture.setFormat(QOpenGLTexture.TextureFormat.RGBA8_UNorm)
        self.texture.setSize(WIDTH, HEIGHT)
        self.texture.allocateStorage()
        self.blitter = QOpenGLTextureBlitter()
        self.blitter.create()
        interop = cgl.Interop()
        self.image = interop.adopt_image(self.texture)
        self.capture = interop.create_capture(self)  # It follows the widget's size.

    def paintGL(self) -> None:
        self.step += 1
        picture = waves(self.step, self.device)
        self.image.write(picture)
        self.blitter.bind()
        bottom_left = QOpenGLTextureBlitter.Origin.OriginBottomLeft
        self.blitter.blit(self.texture.textureId(), QMatrix4x4(), bottom_left)
        self.blitter.release()
        if self.step == self.frames:
            drawn = np.asarray(self.capture.read(layout="chw", channels=3))
            error = np.abs(drawn - 255 * picture.cpu().numpy()).max()
            print(f"what Qt draws is within {error:.2f}/255 of the tensor")
            QApplication.exit(0 if error < 2 else 1)

    def free(self) -> None:
        self.makeCurrent()
        self.image.close()
        self.capture.close()
        self.blitter.destroy()
        self.texture.destroy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, help="by default, until the window is closed")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    options = parser.parse_args()

    application = QApplication([])
    widget = TensorWidget(options.device, options.frames)
    widget.show()
    status = application.exec()
    widget.free()
    sys.exit(status)


if __name__ == "__main__":
    main()
