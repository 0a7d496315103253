"""Runs the Python of the README and the guide, and checks what each block leaves behind.

It needs the test driver, no display, and `MUJOCO_GL=egl`. `scripts/check-python` calls it.
"""

import contextlib
import os
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import cuda_gl_interop as cgl
import moderngl
import mujoco
import numpy as np
import torch
from run_released_python import SHADER, blocks, run

ROOT = Path(__file__).resolve().parent.parent
WORLD = """<mujoco><worldbody>
  <geom size="1" rgba="1 0 0 1"/><camera name="wrist" pos="0 0 3"/>
</worldbody></mujoco>"""
MAGENTA = torch.tensor([255, 0, 255, 255])


def page(name: str) -> list[str]:
    return blocks(ROOT / "docs" / f"{name}.md")


def top_first(texture: moderngl.Texture) -> torch.Tensor:
    return torch.tensor(np.frombuffer(texture.read(), "uint8")).view(480, 640, 4).flip(0)


def check_objects(ctx: moderngl.Context) -> None:
    (start,) = page("start")
    assert run(start)["pixels"].shape == (480, 640, 4)

    (compute,) = page("compute")
    texture = ctx.texture((640, 480), 4)
    vbo = ctx.buffer(reserve=12000)
    picture = torch.randint(256, (480, 640, 4)).byte()
    positions = torch.rand(1000, 3)
    # On a GPU the tensor shares the mapping's memory. Here it is a copy, which changes nothing.
    image = run(compute, texture=texture, vbo=vbo, picture=picture, positions=positions)["image"]
    assert torch.equal(top_first(texture), picture)
    assert vbo.read() == positions.numpy().tobytes()

    (tensors,) = page("tensors")
    assert tuple(run(tensors, image=image)["normalised"].shape) == (3, 480, 640)
    assert torch.equal(top_first(texture)[..., :3], picture[..., :3])

    (video,) = page("video")
    grey = torch.full((720, 640), 128).byte()
    assert np.array_equal(run(video, image=image, decoded=grey)["encodable"], grey)


def check_channel(ctx: moderngl.Context) -> None:
    (block,) = page("channel")
    # The block's GL thread looks once, so it gets the time that a redraw would give it.
    patient = "while not (frame := receiver.latest()): pass\nif frame:"
    names = run(
        block.replace("if frame := receiver.latest():", patient),
        interop=cgl.Interop(),
        ctx=ctx,
        vao=ctx.vertex_array(ctx.program(SHADER), []),
        picture=torch.zeros(480, 640, 4).byte(),
        points=torch.rand(1000, 3),
    )
    assert names["texture_name"] and names["buffer"].size == names["frame"].nbytes


def check_rendering(ctx: moderngl.Context) -> None:
    from OpenGL import GL

    _, capture, target, channel = page("rendering")
    framebuffer = ctx.simple_framebuffer((640, 480))
    framebuffer.clear(1, 0, 1, 1)
    names = run(capture, interop=cgl.Interop(), framebuffer=framebuffer, near=1, far=10)
    assert (names["pixels"] == MAGENTA[:3]).all()
    np.testing.assert_allclose(names["metres"], 10, rtol=1e-3)

    names = run(channel, interop=cgl.Interop(), framebuffer=framebuffer)
    assert (torch.from_dlpack(names["color"]) == MAGENTA).all()

    names = run(target, interop=cgl.Interop(), GL=GL)
    assert tuple(names["batch"].shape) == (64, 3, 128, 128)
    assert tuple(names["metres"].shape) == (64, 128, 128)


def check_processes() -> None:
    """The blocks are for two processes. Here the importing one has a thread."""
    own_name = f'"camera-{os.getpid()}"'
    exporting, importing = (block.replace('"camera"', own_name) for block in page("processes"))
    color = torch.rand(4, 4, 3)
    received: dict[str, object] = {"torch": torch, "cgl": cgl}
    threading.Thread(target=exec, args=(importing, received), daemon=True).start()

    def renderings() -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        for _ in range(100_000):
            if "episode" not in received:
                yield color, color[..., 0]

    run(exporting, renderings=renderings())
    assert received["episode"] == b"episode 3"
    np.testing.assert_array_equal(received["color"], color)


def check_viewer() -> None:
    (block,) = page("viewer")
    run(block, loader=range(2), prediction=torch.rand(3, 8, 8), target=torch.rand(8, 8))
    assert Path("last.png").read_bytes().startswith(b"\x89PNG")


def check_mujoco_and_readme(ctx: moderngl.Context) -> None:
    model = mujoco.MjModel.from_xml_string(WORLD)
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    (readme,) = blocks(ROOT / "README.md")
    with ctx:
        names = run(readme, texture=ctx.texture((640, 480), 4), model=model, datas=[data, data])
    assert names["colors"].shape == (2, 128, 128, 3)

    names = run(page("rendering")[0], model=model, data=data, datas=[data, data])
    assert names["pixels"][64, 64, 0] > 0
    np.testing.assert_allclose(names["metres"][:, 64, 64], 2, rtol=1e-2)


def main() -> None:
    # PyTorch's CPU build cannot take a tensor of the test driver.
    torch.from_dlpack = lambda tensor: torch.from_numpy(np.array(tensor))
    libraries = {"libgl": "libGL.so.1", "libegl": "libEGL.so.1"}
    ctx = moderngl.create_context(standalone=True, backend="egl", **libraries)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        check_objects(ctx)
        check_channel(ctx)
        check_rendering(ctx)
        check_viewer()
        check_mujoco_and_readme(ctx)
    check_processes()
    print("The guide's Python works")


if __name__ == "__main__":
    main()
