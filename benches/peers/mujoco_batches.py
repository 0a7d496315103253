"""`cuda_gl_interop.mujoco.Renderer`, beside `mujoco.Renderer` with an upload and the renders alone.

Each route updates the scene for each state, and ends with the GPU idle. They run in turn.

Usage: MUJOCO_GL=egl python3 mujoco_batches.py
"""

import statistics
import time
from collections.abc import Callable

import mujoco
import numpy as np
import torch
from cuda_gl_interop.mujoco import Part, Renderer
from mujoco_frames import BALLS, SCENE

ROUNDS, WARM_UP = 25, 5
# MuJoCo's default.
SAMPLES = 4


def medians_us(routes: dict[str, Callable[[], object]]) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in routes}
    for _ in range(WARM_UP + ROUNDS):
        for name, route in routes.items():
            start = time.perf_counter()
            route()
            torch.cuda.synchronize()
            times[name].append(1e6 * (time.perf_counter() - start))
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

        def with_upload() -> torch.Tensor:
            pictures = []
            for data in datas:
                theirs.update_scene(data)
                pictures.append(theirs.render())
            return torch.from_numpy(np.stack(pictures)).cuda()

        def batch() -> torch.Tensor:
            return torch.from_dlpack(ours.render_batch(datas, parts=[part])[part])

        expected = with_upload()
        assert expected.float().std() > 0
        torch.testing.assert_close(batch(), expected, rtol=1e-3 if part == "depth" else 0, atol=0)
        us = medians_us({"alone": renders_alone, "upload": with_upload, "batch": batch})
    print(
        f"{count} of {width}x{height}, {part}, us: render_batch {us['batch']:.0f},",
        f"mujoco.Renderer {us['upload']:.0f} ({us['upload'] / us['batch']:.1f}x as long),",
        f"renders alone {us['alone']:.0f} ({us['batch'] / us['alone']:.2f}x)",
    )


if __name__ == "__main__":
    measure(64, 128, 128, "color")
    measure(64, 128, 128, "depth")
    measure(64, 128, 128, "segmentation")
    measure(1, 1920, 1080, "color")
    measure(1, 1920, 1080, "depth")
