"""Steers the robot of `examples/robot.rs` to a red ball, by the colour and depth that it sees.

Start `cargo run --features headless --example robot` before or after this.
"""

import argparse
import json
import sys

import cuda_gl_interop as cgl
import numpy as np
import torch


def to_torch(tensor: cgl.Tensor, device: str) -> torch.Tensor:
    return torch.from_dlpack(tensor) if device == "cuda" else torch.from_numpy(np.array(tensor))


def act(color: torch.Tensor, metres: torch.Tensor) -> torch.Tensor:
    """How far to turn left, in radians, and how far to advance, in metres."""
    is_red = (color[..., 0] > 128) & (color[..., 1] < 64)
    if not is_red.any():
        return metres.new_tensor([0.3, 0.0])  # Look around.
    leftness = torch.linspace(1, -1, color.shape[1], device=color.device).expand_as(is_red)
    turn = 0.5 * leftness[is_red].mean()
    advance = 0.5 * (metres[is_red].min() - 0.5)  # Slow down, to stop short of the ball.
    return torch.stack([turn, advance])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--name", default="robot", help="the robot's --name")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    options = parser.parse_args()

    answered, metres_left = 0, float("inf")
    with (
        cgl.Import(f"{options.name}-camera") as camera,
        cgl.Export(f"{options.name}-actions") as actions,
    ):
        print("waiting for the robot", flush=True)
        for frame in camera:  # It ends when the robot does.
            about = json.loads(frame.metadata)
            color = to_torch(frame["color"], options.device)
            metres = to_torch(frame["depth"], options.device) * about["far"]
            # The metadata goes back, so the robot can tell which frame this answers.
            actions.publish({"action": act(color, metres)}, frame.metadata)
            answered += 1
            metres_left = float(metres[metres.shape[0] // 2, metres.shape[1] // 2])

    print(f"answered {answered} frames; the last had {metres_left:.2f} m clear ahead")
    if not metres_left < 1:
        sys.exit("the robot stopped before it reached the ball")


if __name__ == "__main__":
    main()
