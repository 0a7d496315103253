"""Shows a tensor in a VisPy scene, by writing it to an image visual in each frame."""

import argparse
import sys

import cuda_gl_interop as cgl
import numpy as np
import torch
from vispy import app, scene

WIDTH, HEIGHT = 640, 480


def waves(step: int, device: str) -> torch.Tensor:
    """A picture of 3×H×W, from 0 to 1."""
    x = torch.linspace(0, 9, WIDTH, device=device)
    y = torch.linspace(0, 7, HEIGHT, device=device)[:, None]
    return 0.5 + 0.5 * torch.cos(torch.stack([x + y, x - y, x * y / 4]) - step / 20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, help="by default, until the window is closed")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    options = parser.parse_args()

    canvas = scene.SceneCanvas("A tensor in VisPy", size=(WIDTH, HEIGHT), show=True)
    visual = scene.Image(np.zeros((HEIGHT, WIDTH, 3), np.uint8), clim=(0, 255), parent=canvas.scene)
    app.process_events()
    canvas.set_current()
    image = cgl.Interop().adopt_image(visual)

    def update(event: app.canvas.Event) -> None:
        picture = waves(event.iteration, options.device)
        canvas.set_current()
        image.write(picture)
        canvas.update()
        if event.iteration == options.frames:
            expected = 255 * picture.permute(1, 2, 0).cpu().numpy()
            errors.append(np.abs(canvas.render()[..., :3] - expected).max())
            print(f"what VisPy draws is within {errors[0]:.2f}/255 of the tensor")
            app.quit()

    errors: list[float] = []
    timer = app.Timer(connect=update, start=True)
    app.run()
    timer.stop()
    if options.frames and not errors[0] < 2:
        sys.exit("that is too far")


if __name__ == "__main__":
    main()
