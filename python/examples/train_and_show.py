"""A small network learns a picture, and `cgl.show` displays it while it trains.

In the window, `n` steps through the prediction, the target and the error. On a server with no
display, give `--out FILE`, or run `cuda-gl-view flower --out FILE` while it trains.
"""

import argparse
import sys

import cuda_gl_interop as cgl
import torch
from torch import nn


def flower(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """A picture of H×W×3, from 0 to 1."""
    radius, angle = torch.hypot(x, y), torch.atan2(y, x)
    petals = torch.sigmoid(30 * (0.65 + 0.25 * torch.cos(7 * angle) - radius))
    rings = 0.5 + 0.5 * torch.cos(16 * radius)
    return torch.stack([petals, petals * rings, (1 - petals) * (0.5 + 0.3 * y)], dim=-1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--size", type=int, default=256, help="the picture's width and height")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--out", help="where to save the last picture, as a PNG")
    options = parser.parse_args()

    torch.manual_seed(0)
    axis = torch.linspace(-1, 1, options.size, device=options.device)
    y, x = torch.meshgrid(axis, axis, indexing="ij")
    target = flower(x, y)

    # A network learns fine detail far sooner from waves than from plain coordinates.
    phases = torch.stack([x, y], dim=-1) @ (8 * torch.randn(2, 64)).to(options.device)
    waves = torch.cat([phases.sin(), phases.cos()], dim=-1)
    model = nn.Sequential(
        nn.Linear(128, 128),
        nn.ReLU(),
        nn.Linear(128, 128),
        nn.ReLU(),
        nn.Linear(128, 3),
        nn.Sigmoid(),
    ).to(options.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)

    for step in range(options.steps):
        prediction = model(waves)
        error = (prediction - target).square().mean(dim=-1)
        loss = error.mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        # This never waits, so it can run in every step.
        pictures = {"prediction": prediction, "target": target, "error": error, "step": step}
        shown = cgl.show(pictures, "flower")
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.5f}")

    if options.out:
        shown.save(options.out)
    with torch.no_grad():
        explained = 1 - float((model(waves) - target).square().mean() / target.var())
    print(f"the network explains {explained:.1%} of the picture's variance")
    if not explained > 0.9:
        sys.exit("that is too little; it takes about 50 steps")


if __name__ == "__main__":
    main()
