"""A tensor's values are what its own library would print, on the way in and on the way out."""

import array
import ctypes
import enum
import importlib
import os

import cuda_gl_interop as cgl
import numpy as np
import pytest
from libraries import Interface, address_in, on_devices, random, run, without_display


@pytest.fixture
def interop(gl):
    """The route makes no difference here."""
    return cgl.Interop()


def ours(interop, values):
    buffer = interop.create_buffer(values.shape, values.dtype)
    buffer.write(values)
    return buffer.read()


@on_devices
def test_a_lazy_negation_reaches_gl_with_its_sign(gl, interop, torch, device):
    z = torch.complex(torch.ones(2, 3), torch.arange(6.0).reshape(2, 3)).to(device)
    texture, vbo = gl.texture((3, 2), 1, dtype="f4"), gl.buffer(reserve=24)
    image, buffer = interop.adopt_image(texture), interop.adopt_buffer(vbo)
    for tensor in (z.conj().imag, torch._neg_view(z.imag.contiguous())):
        interop.write({image: tensor, buffer: tensor})
        assert np.frombuffer(texture.read(), "f4").tolist() == [-3, -4, -5, 0, -1, -2]
        assert np.frombuffer(vbo.read(), "f4").tolist() == [0, -1, -2, -3, -4, -5]


@on_devices
@pytest.mark.filterwarnings("ignore")
def test_a_tensor_whose_values_are_not_in_its_memory_is_refused(interop, torch, device):
    image, plain = interop.create_image(2, 2, "r32f"), torch.ones(2, 2, device=device)
    freed = torch.ones(3, 2, device=device)[1:]
    freed.untyped_storage().resize_(0)
    with torch._subclasses.FakeTensorMode():
        fake = torch.ones(2, 2)
    for tensor, cause in [
        (plain.to_sparse(), "to_dense"),
        (plain.to("meta"), "device meta"),
        (torch.quantize_per_tensor(plain.cpu(), 0.1, 3, torch.quint8), "dequantize"),
        (torch.masked.masked_tensor(plain, plain > 0), "MaskedTensor"),
        (torch.nested.nested_tensor([plain[0], plain[1]]), "nested"),
        (plain.to(torch.complex64), "complex64"),
        (plain.to(torch.float8_e5m2), "dtype|values"),
        (torch._efficientzerotensor((2, 2), device=device), "memory|values"),
        (fake, "FakeTensor"),
        (freed, "memory|values"),
        (plain[:0], "empty"),
    ]:
        with pytest.raises(cgl.UsageError, match=cause):
            image.write(tensor)
    with pytest.raises(cgl.UsageError, match="values"):
        torch.vmap(lambda it: image.write(it) or it)(plain[None])
    assert not np.asarray(image.read()).any()
    image.write(torch.nn.Parameter(plain)[:1].expand(2, 2))
    assert np.asarray(image.read()).all()


def test_numpys_unusual_arrays(gl, interop):
    vbo, values = gl.buffer(reserve=12), [1.5, -2, 3]
    buffer = interop.adopt_buffer(vbo, 3, "float32")
    records = np.array([(7, it) for it in values], [("tag", "u1"), ("x", "f4")])
    for tensor in (np.array(values, ">f4"), records["x"], np.ma.array(values, dtype="f4")):
        vbo.clear()
        buffer.write(tensor)
        assert np.frombuffer(vbo.read(), "f4").tolist() == values
    for tensor, cause in [
        (np.ma.array(values, "f4", mask=[0, 1, 0]), "filled"),
        (np.zeros(3, "datetime64[s]"), "datetime64"),
        (np.zeros(3, object), "object"),
        (values, "list is no tensor"),
    ]:
        with pytest.raises(cgl.UsageError, match=cause):
            buffer.write(tensor)
    buffer.write(array.array("f", [4, 5, 6]))
    assert np.frombuffer(vbo.read(), "f4").tolist() == [4, 5, 6]


@pytest.mark.simulated
def test_one_slice_of_a_volume_uploads_only_itself(interop, driver, torch):
    def free_bytes():
        free = ctypes.c_size_t()
        driver.call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(ctypes.c_size_t()))
        return free.value

    image, volume = interop.create_image(64, 64, "r8"), random((64, 64, 512))
    cgl.empty_cache()
    before = free_bytes()
    for tensor in (volume[:, :, 9], torch.from_numpy(volume)[:, :, 9]):
        image.write(tensor)
        assert np.array_equal(image.read(layout="hw"), volume[:, :, 9])
    assert before - free_bytes() < 16 * 64 * 64


@on_devices
def test_calls_inside_a_compiled_function_break_the_graph(device):
    code = """
        import torch
        interop = cgl.Interop.headless()
        image, buffer = interop.create_image(2, 2, "r32f"), interop.create_buffer(4, "float32")
        export = cgl.Export(f"compiled-{os.getpid()}")

        @torch.compile(backend="eager")
        def step(x):
            y = x + 1
            cgl.show(y)
            export.publish(y)
            image.write(y)
            buffer.write(2 * y.flatten())
            image.read(dtype="float16")
            return 3 * y

        for value in (1.0, 2.0):
            result = step(torch.full((2, 2), value, device=sys.argv[1]))
            print(result.max().item(), np.max(image.read()), np.max(buffer.read()))
    """
    done = run(code, device, env=without_display())
    assert done.stdout == "6.0 2.0 4.0\n9.0 3.0 6.0\n", done.stderr
    assert "Dynamo" not in done.stderr


def test_mapped_page_locked_memory_is_taken_and_other_host_memory_is_not(gl, interop, driver):
    texture, camera = gl.texture((3, 2), 1), driver.page_locked(6)
    camera[:] = range(6)
    image = interop.adopt_image(texture)
    image.write(Interface(camera.ctypes.data, (2, 3)))
    assert list(texture.read()) == [3, 4, 5, 0, 1, 2]
    ordinary = np.zeros(6, "uint8")
    with pytest.raises(cgl.UsageError, match="NumPy array"):
        image.write(Interface(ordinary.ctypes.data, (2, 3)))


@pytest.mark.simulated
def test_a_tensor_on_another_gpu_is_copied_over_after_its_own_stream():
    code = """
        import ctypes
        from libraries import Driver, Interface, driver_library
        driver_library().testdriver_set(b"devices", ctypes.c_int64(2))
        buffer, other = cgl.Interop.headless().create_buffer(3), Driver(1)
        stream, address = other.new_stream(), other.allocate(3)
        for value, on in ((5, stream), (6, None)):
            other.fill(address, value, 3, on)
            buffer.write(Interface(address, (3,), stream=on))
            other.fill(address, 0, 3, on)
            other.call("cuCtxSynchronize")
            print(*buffer.read().tobytes())
    """
    done = run(code, cwd=os.path.dirname(__file__))
    assert done.stdout == "5 5 5\n6 6 6\n", done.stderr


@pytest.mark.simulated
def test_an_array_that_runs_past_its_memory_is_refused_before_anything_is_written(interop, driver):
    first, second = interop.create_buffer(8), interop.create_buffer(8)
    with pytest.raises(cgl.UsageError, match="ends after 4"):
        interop.write({first: bytes([1] * 8), second: Interface(driver.allocate(4), (8,))})
    assert not any(first.read().tobytes())


@pytest.mark.parametrize("dtype", ["uint8", "float16", "int32", "float64"])
def test_an_array_that_cannot_copy_itself_is_published_whatever_its_strides(place, driver, dtype):
    host = np.frombuffer(np.random.default_rng(0).bytes(720 * np.dtype(dtype).itemsize), dtype)
    address, whole = driver.allocate(host.nbytes), host.reshape(2, 3, 4, 5, 6)
    driver.copy("HtoD", address, host.ctypes.data, host.nbytes, None)
    with cgl.Export(place) as export, cgl.Import(place) as frames:
        for view in (
            host[::7],
            host.reshape(24, 30)[:, :17],
            whole[1, 2].transpose(2, 0, 1),
            whole[::-1, 1:, ::-2, :1, ::-1],
            whole.T,
            np.broadcast_to(host[:4, None], (3, 4, 2)),
        ):
            start = address + view.ctypes.data - host.ctypes.data
            export.publish(Interface(start, view.shape, view.dtype.str, strides=view.strides))
            tensor = frames.recv(10)["data"]
            assert (tensor.shape, tensor.tobytes()) == (view.shape, view.tobytes())


@on_devices
def test_autograd_notices_that_a_read_has_overwritten_what_it_saved(interop, torch, device):
    image, weights = interop.create_image(2, 3, "r32f"), torch.ones(3, 2, requires_grad=True)
    pixels = torch.ones(3, 2, device=device)
    loss = (weights.to(device) * pixels).sum()
    image.read(out=pixels)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        pixels = torch.ones(3, 2, device=device)
    assert not image.read(out=pixels).any()


def test_a_scale_may_be_a_tensor_and_a_dtype_a_type_string(gl, interop, torch):
    image = interop.adopt_image(gl.texture((1, 1), 2, b"\xff\xff"))
    tensor = image.read(scale=torch.tensor([2.0, 3.0]), offset=torch.tensor(1))
    assert np.ravel(tensor).tolist() == [3, 4]
    assert interop.create_buffer(1, "<f4").dtype == "float32"


def test_a_decoder_whose_dlpack_fails_is_read_by_its_array_interface(interop, driver):
    class Surface(Interface):
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, stream):
            raise TypeError("the stream does not fit an int")

    buffer, address = interop.create_buffer(2), driver.allocate(2)
    driver.fill(address, 8, 2, None)
    surface = Surface(address, (2,))
    buffer.write(surface, stream=driver.new_stream().value)
    assert list(buffer.read().tobytes()) == [8, 8]
    del surface.__cuda_array_interface__
    with pytest.raises(cgl.UsageError, match="does not fit an int"):
        buffer.write(surface)


def test_one_value_gives_its_own_answers_and_several_give_none(interop):
    done, step = ours(interop, np.array(False)), ours(interop, np.int64([3]))
    assert done.dtype == "bool" and not done and ours(interop, np.array([True]))
    assert step == 3 and 3 == step and not step != 3 and 2 < step <= 3 and step != done
    assert (int(step), float(ours(interop, np.float16(0.5))), done.item()) == (3, 0.5, False)
    several = ours(interop, np.zeros((2, 3), "int16"))
    assert (len(several), several.ndim, several.size, several.nbytes) == (2, 2, 6, 12)
    for question in (bool, int, lambda it: it == 0, lambda it: it != 0):
        with pytest.raises(cgl.UsageError, match="no single value"):
            question(several)
    assert several not in (None, "auto") and {several: 1}[several] == 1
    with pytest.raises(TypeError):
        len(done)


def test_bfloat16_has_a_value_but_no_array_interface(interop, torch):
    buffer = interop.create_buffer(1, torch.bfloat16)
    buffer.write(torch.tensor([-1.5], dtype=torch.bfloat16))
    assert buffer.read() == -1.5 and not hasattr(buffer.read(), "__cuda_array_interface__")


def test_the_array_interface_names_memory_and_a_stream_that_has_its_values(interop, driver):
    buffer, side = interop.create_buffer((2, 2), "uint8"), driver.new_stream()
    buffer.write(np.uint8([[1, 2], [3, 4]]))
    driver.delay(side)
    tensor = buffer.read(stream=side.value)
    interface, seen = tensor.__cuda_array_interface__, np.zeros(4, "uint8")
    assert (interface["shape"], interface["typestr"], interface["version"]) == ((2, 2), "|u1", 3)
    stream = ctypes.c_void_p(interface["stream"])
    driver.copy("DtoH", seen.ctypes.data, interface["data"][0], 4, stream)
    assert list(seen) == [1, 2, 3, 4]


@pytest.mark.gpu
def test_libraries_take_the_array_interface_with_no_copy(interop, torch):
    cupy, numba = importlib.import_module("cupy"), importlib.import_module("numba.cuda")
    tensor = ours(interop, np.float32([1, 2, 3]))
    cupy.asarray(tensor)[0] = 7
    torch.as_tensor(tensor, device="cuda")[1] = 8
    assert numba.as_cuda_array(tensor).copy_to_host().tolist() == [7, 8, 3]


def test_dlpack_copies_and_moves_as_it_is_asked_to(interop, driver):
    values = np.uint8([1, 2, 3])
    tensor = ours(interop, values)
    assert tensor.__dlpack_device__() == (2, 0)
    assert isinstance(tensor.__dlpack_device__()[0], enum.Enum)
    own, copy = tensor.__dlpack__(copy=False), tensor.__dlpack__(copy=True, dl_device=(2, 0))
    assert address_in(own) != address_in(copy)
    assert np.array_equal(driver.download(address_in(copy), 3), values)
    on_host = tensor.__dlpack__(dl_device=(1, 0))
    assert ctypes.string_at(address_in(on_host), 3) == values.tobytes()
    for request in ({"dl_device": (1, 0), "copy": False}, {"dl_device": (2, 1)}, {"stream": -2}):
        with pytest.raises(BufferError) as raised:
            tensor.__dlpack__(**request)
        assert isinstance(raised.value, cgl.Error)


def test_a_frame_with_no_copy_goes_into_an_unversioned_capsule(place, driver):
    with cgl.Export(place, serving_thread=True) as export, cgl.Import(place) as frames:
        export.publish(np.uint8([4, 5]))
        capsule = frames.recv(60, copy=False)["data"].__dlpack__()
        assert list(driver.download(address_in(capsule), 2)) == [4, 5]
