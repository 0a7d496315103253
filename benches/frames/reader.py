"""The other process of the benchmark's `python` route."""

import os
import sys

import torch
from read_frames import Reader

torch.zeros(1, device="cuda")
with Reader(sys.argv[1], timeout=60) as reader:
    for frame in reader:
        words = torch.as_tensor(frame, device="cuda").view(torch.int32)
        os.write(1, int((words[-1, -1] + 0).item()).to_bytes(4, "little"))
