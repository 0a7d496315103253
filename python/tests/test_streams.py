"""A call follows the work on its input, and memory is not used again under work that reads it."""

import importlib
import os

import cuda_gl_interop as cgl
import numpy as np
import pytest
from libraries import Interface, address_in, run
from test_processes import pair

# Clock cycles of the GPU, for some 20 milliseconds.
A_WHILE = 40_000_000


def test_a_page_locked_array_is_read_after_the_download_that_fills_it(interop, driver):
    image, stream = interop.create_image(2, 2, "r8"), driver.new_stream()
    pinned, address = driver.page_locked(32), driver.allocate(32)
    for value, view in ((5, pinned[:4]), (6, pinned[::8])):
        driver.delay(stream)
        driver.fill(address, value, 32, stream)
        driver.copy("DtoH", pinned.ctypes.data, address, 32, stream)
        image.write(view.reshape(2, 2), stream=stream.value)
        pinned[:] = 0
        assert list(image.read().tobytes()) == [value] * 4


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("is_destroyed", [True, False])
def test_a_map_ends_after_the_stream_that_took_its_tensor(gl, interop, driver, copy, is_destroyed):
    vbo, stream = gl.buffer(bytes(4)), driver.new_stream()
    with interop.adopt_buffer(vbo).map(copy=copy) as tensor:
        capsule = tensor.__dlpack__(stream=stream.value)
        driver.delay(stream)
        driver.fill(address_in(capsule), 7, 4, stream)
        if is_destroyed:
            driver.call("cuStreamDestroy_v2", stream)
    assert list(vbo.read()) == [7] * 4


def test_an_array_that_names_no_stream_follows_the_default_one(interop, driver):
    buffer, address = interop.create_buffer(4), driver.allocate(4)
    driver.fill(address, 3, 4, None)
    buffer.write(Interface(address, (4,)), stream=driver.new_stream().value)
    assert list(buffer.read().tobytes()) == [3] * 4


def test_memory_is_not_used_again_under_a_stream_that_was_never_named(gl, driver):
    count, buffer = 200, cgl.Interop().create_buffer(4)
    side, seen, addresses = driver.new_stream(), driver.allocate(4 * count), set()
    cgl.empty_cache()  # Earlier tests' blocks would count as addresses too.
    for step in range(count):
        buffer.write(np.full(4, step, "uint8"))
        tensor = buffer.read()
        address = address_in(tensor.__dlpack__())
        tensor.tobytes()
        if step % 50 == 0:
            driver.delay(side)
        driver.copy("DtoD", seen + 4 * step, address, 4, side)
        addresses.add(address)
        del tensor
    assert list(driver.download(seen, 4 * count)[::4]) == list(range(count))
    while_busy = len(addresses)
    for _ in range(count):
        addresses.add(address_in(buffer.read().__dlpack__()))
        driver.call("cuCtxSynchronize")
    assert len(addresses) < 1.5 * count, f"{while_busy} of them were taken beside the busy stream"


@pytest.mark.simulated
def test_reading_never_waits_for_another_streams_kernel():
    code = """
        import faulthandler
        from libraries import Driver
        interop, driver = cgl.Interop.headless(route="mapped"), Driver()
        buffers = [interop.create_buffer(size) for size in (4, 5000, 70000)]
        side, kept = driver.new_stream(), [buffers[0].read() for _ in range(4200)]
        buffers[0].read().__dlpack__(stream=side.value)
        driver.library.testdriver_hold(side)
        faulthandler.dump_traceback_later(60, exit=True)
        del kept  # More than the pool keeps.
        for step in range(1100):
            buffer = buffers[step % 3]
            buffer.write(np.uint8([step % 256]))
            tensor = buffer.read()
            tensor.__dlpack__(stream=side.value if step % 9 == 0 else 1)
            assert tensor.tobytes()[0] == step % 256
        driver.library.testdriver_release()
        print("finished")
    """
    done = run(code, cwd=os.path.dirname(__file__))
    assert done.stdout == "finished\n", done.stderr


@pytest.mark.gpu
def test_reading_beside_a_long_kernel_does_not_wait_for_it(gl, torch):
    image, side = cgl.Interop().create_image(512, 512, "r32f"), torch.cuda.Stream()
    with cgl.Export(f"pytest-beside-{os.getpid()}") as export:
        frames, tensor = cgl.Import(f"pytest-beside-{os.getpid()}"), torch.ones(1 << 18).cuda()
        for _ in range(20):
            export.publish(tensor)
            try:
                torch.from_dlpack(frames.recv(0.05)["data"]).sum().item()
            except TimeoutError:
                pass
        with torch.cuda.stream(side):
            torch.from_dlpack(image.read())
            torch.cuda._sleep(100 * A_WHILE)
        for step in range(150):
            export.publish(tensor)
            assert torch.from_dlpack(frames.recv(10)["data"]).sum().item() == 1 << 18
            assert not side.query(), f"frame {step} has waited for the kernel"
    side.synchronize()


@pytest.mark.gpu
def test_a_tensor_is_packed_after_the_stream_that_makes_it(place, torch):
    (export, frames), side = pair(place), torch.cuda.Stream()
    cupy, x = importlib.import_module("cupy"), torch.zeros(3, 8, 8, device="cuda")
    views = [x.permute(1, 2, 0), cupy.from_dlpack(x).transpose(1, 2, 0)] * 2
    for value, view in enumerate(views, 1):
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            torch.cuda._sleep(A_WHILE)
            x.fill_(value)
        export.publish(view, stream=side)
        assert (np.asarray(frames.recv(10)["data"]) == value).all()
    with cupy.cuda.Stream(non_blocking=True) as own:
        with torch.cuda.stream(torch.cuda.ExternalStream(own.ptr)):
            torch.cuda._sleep(A_WHILE)
            x.fill_(9)
    export.publish(views[1], stream=own)
    assert (np.asarray(frames.recv(10)["data"]) == 9).all()
    side.synchronize()


@pytest.mark.gpu
def test_a_tensor_that_is_dropped_on_a_side_stream_keeps_its_values(interop, torch):
    image, side, sums = interop.create_image(64, 64, "r32f"), torch.cuda.Stream(), []
    for step in range(150):
        image.write(torch.full((64, 64), float(step), device="cuda"))
        tensor = torch.from_dlpack(image.read())
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(A_WHILE // 20)
            sums.append(tensor.mean())
        tensor.record_stream(side)
        del tensor
    torch.cuda.synchronize()
    assert [it.item() for it in sums] == list(range(150))


@pytest.mark.gpu
def test_jax_keeps_the_values_that_it_was_given(gl):
    jnp, buffer = importlib.import_module("jax.numpy"), cgl.Interop().create_buffer(256, "float32")
    weights, means = jnp.ones((2048, 2048)), []
    for step in range(150):
        buffer.write(np.full(256, step, "float32"))
        late = (weights @ weights)[0, 0] / 2048
        means.append((jnp.from_dlpack(buffer.read()) * late).mean())
    assert [round(float(it)) for it in means] == list(range(150))


@pytest.mark.gpu
@pytest.mark.parametrize("copy", [True, False])
def test_a_map_ends_after_a_side_stream_of_pytorch(gl, interop, torch, copy):
    vbo, side = gl.buffer(bytes(4)), torch.cuda.Stream()
    with interop.adopt_buffer(vbo).map(copy=copy) as tensor, torch.cuda.stream(side):
        torch.cuda._sleep(A_WHILE)
        torch.from_dlpack(tensor).fill_(7)
    assert list(vbo.read()) == [7] * 4


@pytest.mark.gpu
def test_numbas_arrays_follow_its_default_stream_and_may_be_mapped(interop, torch):
    numba, buffer = importlib.import_module("numba.cuda"), interop.create_buffer(4, "int32")
    array, mapped = numba.to_device(np.zeros(4, "int32")), numba.mapped_array(4, "int32")
    view = torch.as_tensor(array, device="cuda")
    torch.cuda._sleep(A_WHILE)
    view.fill_(5)
    buffer.write(array, stream=torch.cuda.Stream())
    assert np.asarray(buffer.read()).tolist() == [5] * 4
    mapped[:] = 6
    buffer.write(mapped)
    assert np.asarray(buffer.read()).tolist() == [6] * 4


@pytest.mark.gpu
def test_a_pinned_tensor_is_read_after_its_download(interop, torch):
    buffer, pinned = interop.create_buffer(4, "float32"), torch.zeros(4).pin_memory()
    values = torch.ones(4, device="cuda")
    torch.cuda._sleep(A_WHILE)
    buffer.write(pinned.copy_(values, non_blocking=True))
    assert np.asarray(buffer.read()).tolist() == [1] * 4
