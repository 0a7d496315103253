"""A PyTorch picture (3 x H x W, float32) into a moderngl texture: through the host, and mapped.

Usage: python3 torch_display.py
"""

import statistics
import time
from collections.abc import Callable

import moderngl
import torch
from cuda.bindings import runtime as rt

GL_TEXTURE_2D = 0x0DE1


def checked(result: tuple[object, ...]) -> object:
    assert result[0] == rt.cudaError_t.cudaSuccess, result[0]
    return result[-1]


def measure(gl: moderngl.Context, width: int, height: int) -> None:
    picture, texture = torch.rand(3, height, width, device="cuda"), gl.texture((width, height), 4)
    discard = rt.cudaGraphicsRegisterFlags.cudaGraphicsRegisterFlagsWriteDiscard
    resource = checked(rt.cudaGraphicsGLRegisterImage(texture.glo, GL_TEXTURE_2D, discard))
    stream, on_device = (
        torch.cuda.current_stream().cuda_stream,
        rt.cudaMemcpyKind.cudaMemcpyDeviceToDevice,
    )

    def as_rgba() -> torch.Tensor:
        opaque = torch.cat([picture, torch.ones_like(picture[:1])])
        return (opaque.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).flip(0).contiguous()

    def through_host() -> None:
        texture.write(as_rgba().cpu().numpy())

    def mapped() -> None:
        rgba = as_rgba()
        checked(rt.cudaGraphicsMapResources(1, resource, stream))
        array = checked(rt.cudaGraphicsSubResourceGetMappedArray(resource, 0, 0))
        checked(
            rt.cudaMemcpy2DToArrayAsync(
                array, 0, 0, rgba.data_ptr(), 4 * width, 4 * width, height, on_device, stream
            )
        )
        checked(rt.cudaGraphicsUnmapResources(1, resource, stream))

    def median_us(frame: Callable[[], None]) -> float:
        picture.uniform_()
        times = []
        for _ in range(45):
            start = time.perf_counter()
            frame()
            gl.finish()
            torch.cuda.synchronize()
            times.append(1e6 * (time.perf_counter() - start))
        assert texture.read() == as_rgba().cpu().numpy().tobytes(), "GL has a wrong picture"
        return statistics.median(times[5:])

    figures = f"host {median_us(through_host):.0f}, mapped {median_us(mapped):.0f}"
    print(f"torch to moderngl {width}x{height}, us: {figures}")
    checked(rt.cudaGraphicsUnregisterResource(resource))


if __name__ == "__main__":
    context = moderngl.create_context(
        standalone=True, backend="egl", libgl="libGL.so.1", libegl="libEGL.so.1"
    )
    for size in [(1920, 1080), (3840, 2160)]:
        measure(context, *size)
