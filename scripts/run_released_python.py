"""Runs the Python of a release's README and manual, and checks what each block leaves behind.

`scripts/check-release` calls it with the folder that the release is unpacked in.
PyTorch cannot use the test driver, so its tensors stay on the host.
"""

import os
import re
import sys
from pathlib import Path
from typing import Any

os.environ["MUJOCO_GL"] = "egl"  # MuJoCo reads this when it is imported.

import cuda_gl_interop as cgl
import moderngl
import mujoco
import numpy as np
import torch

WORLD = """<mujoco>
  <visual><quality offsamples="0"/></visual>
  <worldbody><geom size="1" rgba="1 0 0 1"/></worldbody>
</mujoco>"""
SHADER = "#version 330\nin vec3 point; void main() { gl_Position = vec4(point, 1); }"

Names = dict[str, Any]


def blocks(page: Path) -> list[str]:
    found = re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text())
    return [block.replace('device="cuda"', 'device="cpu"') for block in found]


def run(block: str, **given: object) -> Names:
    """`given` are the names that the block takes for granted."""
    names: Names = {"torch": torch, "cgl": cgl, **given}
    exec(block, names)
    return names


def check_textures(ctx: moderngl.Context, readme: str, first: str, objects: str) -> None:
    def top_first(texture: moderngl.Texture) -> torch.Tensor:
        return torch.tensor(np.frombuffer(texture.read(), "uint8")).view(480, 640, 4).flip(0)

    texture = ctx.texture((640, 480), 4)
    picture = run(readme, texture=texture)["picture"]
    assert (top_first(texture)[..., :3] - 255 * picture.permute(1, 2, 0)).abs().max() < 0.51

    texture = ctx.texture((640, 480), 4)
    tensor = torch.randint(256, (480, 640, 4)).byte()
    assert torch.equal(run(first, texture=texture, tensor=tensor)["pixels"], tensor)
    assert torch.equal(top_first(texture), tensor)

    texture = ctx.texture((640, 480), 4)
    vbo = ctx.buffer(reserve=12000)
    positions = torch.rand(1000, 3)
    run(objects, texture=texture, vbo=vbo, picture=tensor, positions=positions)
    assert torch.equal(top_first(texture), tensor) and vbo.read() == positions.numpy().tobytes()


def check_target(block: str) -> None:
    from OpenGL import GL

    names = run(block, interop=cgl.Interop(), GL=GL)
    assert tuple(names["batch"].shape) == (64, 3, 128, 128)
    assert tuple(names["metres"].shape) == (64, 128, 128)


def check_processes(block: str) -> None:
    """The block's two halves are for two processes."""
    exporting, importing = block.replace('"camera"', f'"camera-{os.getpid()}"').split("\n\n")
    color = torch.rand(4, 4, 3)
    run(exporting, color=color, depth=color[..., 0])
    with cgl.Export(f"camera-{os.getpid()}", serving_thread=True) as export:
        export.publish({"color": color}, b"pose")
        names = run(importing)
    assert torch.equal(names["color"], color) and names["pose"] == b"pose"


def check_channels(ctx: moderngl.Context, block: str) -> None:
    framebuffer = ctx.simple_framebuffer((640, 480))
    framebuffer.clear(1, 0, 1, 1)
    vao = ctx.vertex_array(ctx.program(SHADER), [])
    # The block's GL thread looks once, so it gets the time that a redraw would give it.
    patient = "while not (frame := receiver.latest()): pass\nif frame:"
    names = run(
        block.replace("if frame := receiver.latest():", patient),
        interop=cgl.Interop(),
        ctx=ctx,
        vao=vao,
        framebuffer=framebuffer,
        picture=torch.zeros(480, 640, 4).byte(),
        points=torch.rand(1000, 3),
    )
    assert names["texture_name"] and (np.asarray(names["color"]) == [255, 0, 255, 255]).all()


def check_mujoco(block: str) -> None:
    model = mujoco.MjModel.from_xml_string(WORLD)
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    with mujoco.Renderer(model, 24, 32) as renderer:
        renderer.update_scene(data)
        names = run(
            block,
            interop=cgl.Interop(),
            mujoco=mujoco,
            model=model,
            mjr_context=renderer._mjr_context,
            scene=renderer.scene,
            viewport=mujoco.MjrRect(0, 0, 32, 24),
            width=32,
            height=24,
        )
        np.testing.assert_array_equal(names["pixels"], renderer.render())
        renderer.enable_depth_rendering()
        np.testing.assert_allclose(names["metres"], renderer.render(), rtol=1e-3)
        names.clear()


def main() -> None:
    torch.from_dlpack = lambda tensor: torch.from_numpy(np.array(tensor))
    release = Path(sys.argv[1])
    (readme,) = blocks(release / "README.md")
    first, objects, capture, target, processes, channels = blocks(release / "docs/python.md")
    libraries = {"libgl": "libGL.so.1", "libegl": "libEGL.so.1"}
    with moderngl.create_context(standalone=True, backend="egl", **libraries) as ctx:
        check_textures(ctx, readme, first, objects)
        check_processes(processes)
        check_channels(ctx, channels)
        check_target(target)
    check_mujoco(capture)
    print("The released manual's Python works")


if __name__ == "__main__":
    main()
