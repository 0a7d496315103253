"""Many frames leave nothing behind. Costs are printed, not judged."""

import importlib
import os
import time
from pathlib import Path

import cuda_gl_interop as cgl
import pytest
from test_processes import pair

pytestmark = [pytest.mark.gpu, pytest.mark.soak]


@pytest.mark.linux
def test_pictures_and_frames_of_sixteen_planes_leave_nothing_behind(gl, place):
    torch = importlib.import_module("torch")
    image = cgl.Interop().create_image(64, 64, "r32f")
    export, frames = pair(place, policy="every")
    wrong = torch.zeros((), dtype=torch.int64, device="cuda")

    def one_round(steps):
        start = time.monotonic()
        for step in range(steps):
            image.write(torch.full((64, 64), float(step), device="cuda"))
            picture = torch.from_dlpack(image.read())
            export.publish({f"plane-{it}": picture for it in range(16)}, str(step).encode())
            frame = frames.recv(60)
            assert int(frame.metadata) == step
            wrong.add_((torch.from_dlpack(frame[f"plane-{step % 16}"]) != step).sum())
        assert wrong.item() == 0
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
        held = torch.cuda.mem_get_info()[0], resident, len(os.listdir("/proc/self/fd"))
        print(f"{steps} in {time.monotonic() - start:.1f} s; free, resident, descriptors: {held}")
        return held

    (free, resident, descriptors), *_, last = [one_round(1000) for _ in range(5)]
    # One plane lost in each step would be 64 MB.
    assert last[0] >= free - 8_000_000 and last[1] <= resident + 8_000_000
    assert last[2] <= descriptors
