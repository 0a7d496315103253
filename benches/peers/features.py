"""Each feature of the package beside the plain way, which goes through the host.

The sizes are ones that nothing was tuned to. Each job checks its result against the plain way's,
and prints one JSON object a line. Usage: python3 features.py [WIDTHxHEIGHT ...]
"""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import cuda_gl_interop as cgl
import moderngl
import numpy as np
import torch
from torch.nn import functional

SIZES = ["334x210", "3001x1999", "5120x2880"]

Size = tuple[int, int]
Way = Callable[[], Any]
# Its name, the package's way, and the plain way.
Job = tuple[str, Way, Way]


def codes(size: Size, channels: int = 4) -> torch.Tensor:
    return torch.randint(256, (size[1], size[0], channels), dtype=torch.uint8, device="cuda")


def host(tensor: torch.Tensor) -> Any:
    return tensor.contiguous().cpu().numpy()


def picture(data: bytes, size: Size, dtype: str = "u1") -> Any:
    """GL's rows as they are, bottom first."""
    return np.frombuffer(data, dtype).reshape(size[1], size[0], -1)


def upright(data: bytes, size: Size, dtype: str = "u1") -> torch.Tensor:
    return torch.tensor(picture(data, size, dtype), device="cuda").flip(0)


def checked_write(name: str, ours: Way, plain: Way, read: Way, slack: int = 0) -> Job:
    ours()
    seen = np.frombuffer(read(), np.uint8).astype(np.int16)
    plain()
    assert np.abs(seen - np.frombuffer(read(), np.uint8)).max() <= slack, name
    return name, ours, plain


def checked_read(name: str, read: Way, plain: Way, slack: float = 0) -> Job:
    def ours() -> torch.Tensor:
        return torch.from_dlpack(read())

    assert (ours().flatten().float() - plain().flatten().float()).abs().max() <= slack, name
    return name, ours, plain


def images(gl: moderngl.Context, interop: cgl.Interop, size: Size) -> Iterator[Job]:
    texture = gl.texture(size, 4)
    floats = torch.rand(4, size[1], size[0], device="cuda")
    pixels = codes(size)
    array = host(codes(size))
    with interop.adopt_image(texture) as image:
        yield checked_write(
            "write floats",
            lambda: image.write(floats),
            lambda: texture.write(host((255 * floats).round().byte().permute(1, 2, 0).flip(0))),
            texture.read,
        )
        yield checked_write(
            "write bytes",
            lambda: image.write(pixels),
            lambda: texture.write(host(pixels.flip(0))),
            texture.read,
        )
        yield checked_write(
            "write NumPy",
            lambda: image.write(array),
            lambda: texture.write(np.ascontiguousarray(array[::-1])),
            texture.read,
        )
        yield checked_read("read", image.read, lambda: upright(texture.read(), size))
        assert np.array_equal(np.asarray(image.read()), array)
        yield "read NumPy", lambda: np.asarray(image.read()), texture.read


def unmappable_images(gl: moderngl.Context, interop: cgl.Interop, size: Size) -> Iterator[Job]:
    halves = gl.texture(size, 3, host(codes(size, 3).half()), dtype="f2")
    with interop.adopt_image(halves) as image:
        yield checked_read("read RGB16F", image.read, lambda: upright(halves.read(), size, "f2"))
    depth = gl.depth_texture(size)
    z = torch.rand(size[1], size[0], device="cuda")
    with interop.adopt_image(depth) as image:
        image.write(z)
        assert torch.allclose(upright(depth.read(), size, "f4")[..., 0], z, atol=1e-6)
        yield "write depth", lambda: image.write(z), lambda: depth.write(host(z.flip(0)))


def buffers(gl: moderngl.Context, interop: cgl.Interop, size: Size) -> Iterator[Job]:
    data = codes(size).flatten()
    array = host(codes(size).flatten())
    theirs = gl.buffer(reserve=len(data), dynamic=True)

    def download() -> torch.Tensor:
        return upright(theirs.read(), (len(data), 1)).flatten()

    with interop.adopt_buffer(theirs) as buffer:

        def change() -> None:
            with buffer.map() as tensor:
                torch.from_dlpack(tensor).clamp_(max=99)

        yield checked_write(
            "buffer write",
            lambda: buffer.write(data),
            lambda: theirs.write(host(data)),
            theirs.read,
        )
        yield checked_write(
            "buffer write NumPy",
            lambda: buffer.write(array),
            lambda: theirs.write(array),
            theirs.read,
        )
        yield checked_read("buffer read", buffer.read, download)
        yield checked_write(
            "buffer map", change, lambda: theirs.write(host(download().clamp_(max=99))), theirs.read
        )


def captures(gl: moderngl.Context, interop: cgl.Interop, size: Size) -> Iterator[Job]:
    scene = gl.framebuffer(gl.texture(size, 4, host(codes(size))), gl.depth_renderbuffer(size))
    samples = gl.framebuffer(gl.renderbuffer(size, samples=4))
    resolved = gl.framebuffer(gl.renderbuffer(size))
    gl.framebuffer(gl.renderbuffer(size), scene.depth_attachment).clear(depth=0.25)
    samples.clear(0.2, 0.4, 0.6, 1)

    def color(framebuffer: moderngl.Framebuffer = scene) -> torch.Tensor:
        return upright(framebuffer.read(components=4), size)

    def depth() -> torch.Tensor:
        return upright(scene.read(components=1, attachment=-1, dtype="f4"), size, "f4")

    def resolve() -> torch.Tensor:
        gl.copy_framebuffer(resolved, samples)
        return color(resolved)

    yield checked_read("capture", interop.create_capture(scene).read, color)
    depths = interop.create_capture(scene, attachment="depth")
    yield checked_read("capture depth", depths.read, depth, 1e-6)
    yield checked_read("capture multisampled", interop.create_capture(samples).read, resolve)

    sender, receiver = interop.gl_to_cuda({"color": ((size[1], size[0], 4), "uint8")})

    def through_channel() -> cgl.Tensor:
        sender.publish(scene, {"color": 0})
        return receiver.recv(10)["color"]

    with sender, receiver:
        yield checked_read("channel from GL", through_channel, color)


def video(gl: moderngl.Context, interop: cgl.Interop, size: Size) -> Iterator[Job]:
    width, height = size[0] & ~1, size[1] & ~1
    texture = gl.texture((width, height), 4)
    nv12 = codes((width, height * 3 // 2), 1)[..., 0]
    # With one colour throughout, the ways agree wherever they site the chroma.
    nv12[height:] = 140
    matrix = torch.tensor([[1, 1, 1], [0, -0.1873, 1.8556], [1.5748, -0.4681, 0]], device="cuda")

    def plain() -> None:
        chroma = (nv12[height:].view(height // 2, width // 2, 2) - 128.0) / 224
        chroma = chroma.repeat_interleave(2, 0).repeat_interleave(2, 1)
        rgb = torch.cat([(nv12[:height, :, None] - 16.0) / 219, chroma], 2) @ matrix
        rgba = functional.pad(rgb.clamp(0, 1), (0, 1), value=1)
        texture.write(host((255 * rgba).round().byte().flip(0)))

    with interop.adopt_image(texture) as image:
        frames = image.using(video=cgl.Video("nv12", "bt709"))
        yield checked_write("write NV12", lambda: frames.write(nv12), plain, texture.read, 1)


def channel(gl: moderngl.Context, interop: cgl.Interop, size: Size) -> Iterator[Job]:
    """Its yardstick is not the host, but `image.write` on the GL thread."""
    pixels = codes(size)
    texture = gl.texture(size, 4)
    sender, receiver = interop.cuda_to_gl({"picture": (pixels.shape, "uint8")})

    def ours() -> int:
        sequence = sender.publish({"picture": pixels})
        while not (frame := receiver.latest()) or frame.sequence != sequence:
            pass
        return int(frame.texture("picture"))

    with sender, receiver, interop.adopt_image(texture) as image:
        image.write(pixels)
        for _ in range(2):
            assert gl.external_texture(ours(), size, 4, 0, "f1").read() == texture.read()
        yield "frame.texture beside image.write", ours, lambda: image.write(pixels)


def median_us(gl: moderngl.Context, ways: list[Way]) -> list[int]:
    """Interleaves the ways; each frame is waited for."""
    times: list[list[float]] = [[] for _ in ways]
    for _ in range(2):
        for way, samples in zip(ways, times, strict=True):
            burst_end = time.perf_counter() + 0.03
            step = 0
            while step < 4 or time.perf_counter() < burst_end:
                start = time.perf_counter()
                way()
                gl.finish()
                torch.cuda.synchronize()
                if step > 1:
                    samples.append(time.perf_counter() - start)
                step += 1
    return [round(1e6 * statistics.median(samples)) for samples in times]


def main() -> None:
    for text in sys.argv[1:] or SIZES:
        width, height = map(int, text.split("x"))
        for group in (images, unmappable_images, buffers, captures, video, channel):
            with moderngl.create_context(
                standalone=True, backend="egl", libgl="libGL.so.1", libegl="libEGL.so.1"
            ) as gl:
                for job, *ways in group(gl, cgl.Interop(), (width, height)):
                    ours, plain = median_us(gl, ways)
                    row = {"job": job, "size": text, "package_us": ours, "plain_us": plain}
                    print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
