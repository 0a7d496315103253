"""MuJoCo's colour and metric depth as PyTorch tensors on the GPU, through the host.

Usage: MUJOCO_GL=egl python3 mujoco_frames.py
"""

import statistics
import time
from collections.abc import Callable

import mujoco
import numpy as np
import torch
from OpenGL import GL

BALLS = "".join(
    f'<geom type="sphere" size=".1" pos="{x * 0.3 - 0.6} {y * 0.3 - 0.6} .1"'
    f' rgba="{x / 4} {y / 4} .5 1"/>'
    for x in range(5)
    for y in range(5)
)
SCENE = """<mujoco>
<visual><global offwidth="{width}" offheight="{height}"/><quality offsamples="{samples}"/></visual>
<worldbody><light pos="0 0 3" castshadow="false"/>
<geom type="plane" size="2 2 .1"/>{balls}</worldbody></mujoco>"""


def median_us(frame: Callable[[], object]) -> float:
    times = []
    for _ in range(45):
        start = time.perf_counter()
        frame()
        torch.cuda.synchronize()
        times.append(1e6 * (time.perf_counter() - start))
    return statistics.median(times[5:])


def measure(width: int, height: int, samples: int) -> None:
    model = mujoco.MjModel.from_xml_string(
        SCENE.format(width=width, height=height, samples=samples, balls=BALLS)
    )
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    near, far = (model.stat.extent * plane for plane in (model.vis.map.znear, model.vis.map.zfar))
    color, depth = np.empty((height, width, 3), np.uint8), np.empty((height, width), np.float32)
    with mujoco.Renderer(model, height, width) as renderer:
        renderer.update_scene(data)
        rect, context = mujoco.MjrRect(0, 0, width, height), renderer._mjr_context

        def render_alone() -> None:
            mujoco.mjr_render(rect, renderer.scene, context)
            GL.glFinish()

        def documented() -> tuple[torch.Tensor, torch.Tensor]:
            renderer.disable_depth_rendering()
            picture = torch.from_numpy(renderer.render()).cuda()
            renderer.enable_depth_rendering()
            return picture, torch.from_numpy(renderer.render()).cuda()

        def one_read() -> tuple[torch.Tensor, torch.Tensor]:
            mujoco.mjr_render(rect, renderer.scene, context)
            mujoco.mjr_readPixels(color, depth, rect, context)
            reversed_z = torch.from_numpy(depth).cuda().flip(0)
            return torch.from_numpy(color).cuda().flip(0), near * far / (
                near + reversed_z * (far - near)
            )

        (picture, metres), (same_picture, same_metres) = documented(), one_read()
        assert torch.equal(picture, same_picture) and picture.float().std() > 10
        # Multisampling moves the depth sample.
        assert (metres / same_metres - 1).abs().median() < 0.02
        routes = {"render-alone": render_alone, "renderer": documented, "one-read": one_read}
        figures = ", ".join(f"{name} {median_us(frame):.0f}" for name, frame in routes.items())
        print(f"mujoco {mujoco.__version__} {width}x{height}, {samples} samples, us: {figures}")


if __name__ == "__main__":
    for size in [(128, 128), (640, 480), (1920, 1080)]:
        for sample_count in (0, 4):
            measure(*size, sample_count)
