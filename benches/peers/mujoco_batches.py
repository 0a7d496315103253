"""`cuda_gl_interop.mujoco.Renderer`, beside `mujoco.Renderer` with an upload and the renders alone.

Each route updates the scene for each state, and ends with the GPU idle. They run in turn.

Usage: MUJOCO_GL=egl python3 mujoco_batches.py
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np
import torch
from cuda_gl_interop.mujoco import Part, Renderer
from mujoco_frames import BALLS, SCENE

ROUNDS, WARM_UP = 15, 3
# MuJoCo's default.
SAMPLES = 4


def medians_us(routes: list[Callable[[], object]]) -> dict[str, float]:
    times: dict[str, list[float]] = {route.__name__: [] for route in routes}
    for _ in range(WARM_UP + ROUNDS):
        for route in routes:
            start = time.perf_counter()
            route()
            torch.cuda.synchronize()
            times[route.__name__].append(1e6 * (time.perf_counter() - start))
    return {name: statistics.median(each[WARM_UP:]) for name, each in times.items()}


def measure(count: int, width: int, height: int, part: Part) -> None:
    xml = SCENE.format(width=width, height=height, samples=SAMPLES, balls=BALLS)
    model = mujoco.MjModel.from_xml_string(xml)
    datas = [mujoco.MjData(model) for _ in range(count)]
    for index, data in enumerate(datas):
        mujoco.mj_forward(model, data)
        data.geom_xpos[1:, 2] += index / 200  # No two states look alike.

    with mujoco.Renderer(model, height, width) as theirs, Renderer(model, height, width) as ours:
        if part != "color":
            getattr(theirs, f"enable_{part}_rendering")()
            theirs.scene.flags[mujoco.mjtRndFlag.mjRND_SEGMENT] = True
            theirs.scene.flags[mujoco.mjtRndFlag.mjRND_IDCOLOR] = True

        def renders_alone() -> None:
            theirs._gl_context.make_current()
            for data in datas:
                theirs.update_scene(data)
                mujoco.mjr_render(theirs._rect, theirs.scene, theirs._mjr_context)
            mujoco.mjr_finish()

        def picture(data: mujoco.MjData) -> Any:
            theirs.update_scene(data)
            return theirs.render()

        def upload_each() -> torch.Tensor:
            return torch.stack([torch.from_numpy(picture(data)).cuda() for data in datas])

        def upload_once() -> torch.Tensor:
            return torch.from_numpy(np.stack([picture(data) for data in datas])).cuda()

        def batch() -> torch.Tensor:
            return torch.from_dlpack(ours.render_batch(datas, parts=[part])[part])

        expected = upload_once()
        assert expected.float().std() > 0
        torch.testing.assert_close(batch(), expected, rtol=1e-3 if part == "depth" else 0, atol=0)
        us = medians_us([renders_alone, upload_each, upload_once, batch])
    figures = ", ".join(f"{name} {it:.0f} ({it / us['batch']:.2f})" for name, it in us.items())
    print(f"{count} of {width}x{height}, {part}, us (and as a multiple of batch): {figures}")


if __name__ == "__main__":
    measure(64, 128, 128, "color")
    measure(64, 128, 128, "depth")
    measure(64, 128, 128, "segmentation")
    measure(1, 1920, 1080, "color")
    measure(1, 1920, 1080, "depth")
