import ctypes

import cuda_gl_interop as cgl
import moderngl
import numpy as np
import pytest
from libraries import Driver, address_in, random


def test_a_tensor_reaches_a_buffer_and_comes_back(gl, interop, library):
    vbo, points = gl.buffer(reserve=64), random((5, 3), "float32")
    buffer = interop.adopt_buffer(vbo, (5, 3), "float32")
    buffer.write(library.tensor(points))
    buffer.write(library.tensor(points[0, :1]), offset=60)
    assert vbo.read() == points.tobytes() + points[0, :1].tobytes()
    assert np.array_equal(library.to_host(library.take(buffer.read())), points)


def test_a_transposed_tensor_goes_in_by_its_indices(gl, interop, library):
    vbo, points = gl.buffer(reserve=60), random((3, 5), "float32")
    tensor, buffer = library.tensor(points, (1, 0)), interop.adopt_buffer(vbo)
    buffer.write(tensor)
    assert vbo.read() == points.T.tobytes()


def test_a_tensor_that_does_not_fit_writes_nothing(interop):
    buffer = interop.create_buffer(4, np.float32)
    for tensor, offset, problem in [
        (np.ones(4), 0, "float64, but the buffer is float32"),
        (np.ones(5, "float32"), 0, "20 bytes"),
        (np.ones(1, "float32"), 17, "range"),
    ]:
        with pytest.raises(cgl.UsageError, match=problem):
            buffer.write(tensor, offset=offset)
    assert np.array_equal(buffer.read(), np.zeros(4))


def test_moderngl_draws_each_frame_from_what_it_left_bound(gl, interop):
    program = gl.program(
        vertex_shader="#version 330\nin vec2 at; void main() { gl_Position = vec4(at, 0, 1); }",
        fragment_shader="#version 330\nuniform sampler2D paint; out vec4 color;"
        "void main() { color = texelFetch(paint, ivec2(0), 0); }",
    )
    vbo, texture, target = (
        gl.buffer(reserve=8),
        gl.texture((1, 1), 4),
        gl.simple_framebuffer((4, 1)),
    )
    points = gl.vertex_array(program, vbo, "at")
    buffer, image = interop.adopt_buffer(vbo), interop.adopt_image(texture)
    target.use()
    texture.use()
    for x in range(4):
        interop.write({buffer: np.float32([x / 2 - 0.75, 0]), image: np.uint8([[10 + x]])})
        points.render(moderngl.POINTS, 1)
    assert list(target.read(components=1)) == [10, 11, 12, 13]


def fill(tensor, value):
    """Writes in place, on the legacy stream, as a tensor library would."""
    capsule = tensor.__dlpack__(stream=1)
    address, size = ctypes.c_uint64(address_in(capsule)), int(np.prod(tensor.shape))
    Driver().call("cuMemsetD8Async", address, value, ctypes.c_size_t(size), None)


@pytest.mark.parametrize("copy", [True, False])
def test_changes_to_a_mapped_tensor_reach_gl(gl, interop, copy):
    vbos = [gl.buffer(bytes([index] * 6)) for index in range(2)]
    buffers = [interop.adopt_buffer(vbo) for vbo in vbos]
    with interop.map(*buffers, copy=copy) as (first, second):
        assert list(second.tobytes()) == [1] * 6
        fill(first, 7)
        with pytest.raises(cgl.UsageError, match="is mapped"):
            buffers[0].read()
    assert [vbo.read() for vbo in vbos] == [bytes([7] * 6), bytes([1] * 6)]
    if not copy:
        with pytest.raises(cgl.UsageError, match="closed"):
            first.tobytes()


def test_an_exception_in_the_block_leaves_the_objects_as_they_were(interop):
    buffer, image = interop.create_buffer(3), interop.create_image(2, 1, "r8")
    with pytest.raises(KeyError), interop.map(buffer, image) as tensors:
        fill(tensors[0], 7)
        raise KeyError
    with interop.map(buffer, image) as tensors:
        fill(tensors[1], 9)
    assert [bytes(it.tobytes()) for it in interop.read(buffer, image)] == [bytes(3), b"\x09\x09"]


def test_dlpack_goes_out_and_comes_in_versioned_and_legacy(interop):
    class Legacy:
        def __init__(self, tensor):
            self.__dlpack_device__ = tensor.__dlpack_device__
            self.__dlpack__ = lambda stream: tensor.__dlpack__(stream=stream)

    source, target = interop.create_buffer(4, "int16"), interop.create_buffer(8, "int16")
    source.write(np.int16([1, -2, 3, 4]))
    tensor = source.read()
    assert '"dltensor"' in repr(tensor.__dlpack__())
    assert '"dltensor_versioned"' in repr(tensor.__dlpack__(max_version=(1, 0)))
    target.write(tensor)
    target.write(Legacy(tensor), offset=8)
    assert list(np.asarray(target.read())) == [1, -2, 3, 4] * 2


def test_shapes_dtypes_and_scalars_can_be_said_as_in_numpy(gl, interop):
    buffer = interop.adopt_buffer(gl.buffer(reserve=28), (-1, 3), "f4")
    assert (buffer.shape, buffer.dtype) == ((2, 3), "float32")
    buffer.write(np.float32(1.5), offset=20)
    assert np.asarray(buffer.read())[1, 2] == 1.5
    for shape in ((-1, -1), (-1, 0), (-1, 29)):
        with pytest.raises(cgl.UsageError, match="does not fit"):
            interop.adopt_buffer(gl.buffer(reserve=28), shape)


def test_a_shape_can_be_one_number(gl, interop):
    assert interop.adopt_buffer(gl.buffer(reserve=8), 2, "f4").shape == (2,)
    sender, receiver = interop.cuda_to_gl({"data": (3, "uint8")})
    sender.publish(np.uint8([1, 2, 3]))
    while (frame := receiver.latest()) is None:
        pass
    assert frame.read("data") == bytes([1, 2, 3])


def test_a_write_to_a_host_copy_is_not_lost_in_silence(interop):
    with interop.create_buffer(2).map() as tensor:
        with pytest.raises(ValueError, match="read-only"):
            np.asarray(tensor)[:] = 7
        assert np.array(tensor).flags.writeable
