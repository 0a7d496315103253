"""Shows a tensor in a pyglet window, by writing it to a texture in each frame."""

import argparse
import sys

import cuda_gl_interop as cgl
import numpy as np
import pyglet
import torch

WIDTH, HEIGHT = 640, 480


def waves(step: int, device: str) -> torch.Tensor:
    """A picture of 3×H×W, from 0 to 1."""
    x = torch.linspace(0, 9, WIDTH, device=device)
    y = torch.linspace(0, 7, HEIGHT, device=device)[:, None]
    return 0.5 + 0.5 * torch.cos(torch.stack([x + y, x - y, x * y / 4]) - step / 20)


def check(picture: torch.Tensor) -> None:
    shot = pyglet.image.get_buffer_manager().get_color_buffer().get_image_data()
    drawn = np.frombuffer(shot.get_data("RGBA"), np.uint8).reshape(shot.height, shot.width, 4)
    expected = 255 * picture.permute(1, 2, 0).cpu().numpy()
    error = np.abs(drawn[:HEIGHT, :WIDTH, :3][::-1] - expected).max()
    print(f"what pyglet draws is within {error:.2f}/255 of the tensor")
    if not error < 2:
        sys.exit("that is too far")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, help="by default, until the window is closed")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    options = parser.parse_args()

    window = pyglet.window.Window(WIDTH, HEIGHT, "A tensor in pyglet")
    texture = pyglet.image.Texture.create(WIDTH, HEIGHT)
    with cgl.Interop().adopt_image(texture) as image:
        step = 0
        while not window.has_exit and step != options.frames:
            step += 1
            picture = waves(step, options.device)
            image.write(picture)
            window.dispatch_events()
            texture.blit(0, 0)
            if step == options.frames:
                check(picture)
            window.flip()
    window.close()


if __name__ == "__main__":
    main()
