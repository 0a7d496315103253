"""Many MuJoCo states as one batch of colour, metric depth and ids, with no trip through the host.

The first state of each batch is checked against `mujoco.Renderer`, which does make that trip.
"""

import argparse
import os
import sys

os.environ.setdefault("MUJOCO_GL", "egl")  # MuJoCo reads this when it is imported.

import cuda_gl_interop as cgl
import mujoco
import numpy as np
import torch
from cuda_gl_interop.mujoco import Renderer

WIDTH, HEIGHT, STATES = 160, 120, 4

WORLD = """
<mujoco>
  <worldbody>
    <light pos="1 -1 3" dir="-1 1 -3"/>
    <camera name="eye" pos="0 -3 1.5" xyaxes="1 0 0  0 1 3"/>
    <geom type="plane" size="3 3 .1"/>
    <body pos="-.5 0 1.2"><freejoint/><geom name="ball" size=".3" rgba="1 .2 .1 1"/></body>
    <body pos=".5 0 1" euler="30 20 0">
      <freejoint/><geom type="box" size=".2 .3 .2" rgba=".1 .4 1 1"/>
    </body>
  </worldbody>
</mujoco>"""


def to_torch(tensor: cgl.Tensor, device: str) -> torch.Tensor:
    return torch.from_dlpack(tensor) if device == "cuda" else torch.from_numpy(np.array(tensor))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=10)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--out", help="where to save the last batch, as a PNG")
    options = parser.parse_args()

    model = mujoco.MjModel.from_xml_string(WORLD)
    datas = [mujoco.MjData(model) for _ in range(STATES)]
    for index, data in enumerate(datas):
        data.qpos[1] = index / 2  # Each ball falls further from the camera than the last.

    with Renderer(model, HEIGHT, WIDTH) as renderer, mujoco.Renderer(model, HEIGHT, WIDTH) as usual:
        for _ in range(options.frames):
            for data in datas:
                mujoco.mj_step(model, data, nstep=25)
            batch = renderer.render_batch(datas, "eye", parts=("color", "depth", "segmentation"))
            colors, metres, objects = (to_torch(it, options.device) for it in batch.values())

            is_ball = objects[..., 0] == model.geom("ball").id
            distances = metres.masked_fill(~is_ball, torch.inf).amin(dim=(1, 2))
            if not distances.isfinite().all():
                sys.exit("a red ball is not in its picture")
            print(f"the red balls are {distances.cpu().numpy().round(3)} m away")

            usual.update_scene(datas[0], "eye")
            usual.disable_depth_rendering()
            np.testing.assert_array_equal(colors[0].cpu().numpy(), usual.render())
            usual.enable_depth_rendering()
            np.testing.assert_allclose(metres[0].cpu().numpy(), usual.render(), rtol=1e-3)
    print(f"{options.frames} frames match MuJoCo's own")
    if options.out:
        with cgl.show(batch) as shown:
            shown.save(options.out)


if __name__ == "__main__":
    main()
