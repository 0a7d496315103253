"""Default arguments give the right value, and an argument is obeyed in full or refused at once."""

import cuda_gl_interop as cgl
import moderngl
import numpy as np
import pytest
from libraries import GL, random

TEXTURE_2D, RGBA, UNSIGNED_BYTE = 0x0DE1, 0x1908, 0x1401

COVER = """#version 330
uniform float z;
void main() { gl_Position = vec4(gl_VertexID % 2 * 4 - 1, gl_VertexID / 2 * 4 - 1, z, 1); }"""
WHITE = "#version 330\nout vec4 color; void main() { color = vec4(1); }"


def draw_white(gl, framebuffer, depth):
    program = gl.program(vertex_shader=COVER, fragment_shader=WHITE)
    program["z"] = 2 * depth - 1
    framebuffer.use()
    gl.enable(moderngl.DEPTH_TEST)
    gl.vertex_array(program, []).render(vertices=3)
    gl.disable(moderngl.DEPTH_TEST)


def give_storage(texture, width, height):
    GL.glBindTexture(TEXTURE_2D, texture.glo)
    GL.glTexImage2D(TEXTURE_2D, 0, 0x8058, width, height, 0, RGBA, UNSIGNED_BYTE, None)


def test_a_capture_has_the_format_and_follows_the_size_of_its_attachment(gl, interop):
    texture = gl.texture((8, 8), 4, np.full(256, 5.25, "f4"), dtype="f4")
    capture = interop.create_capture(gl.framebuffer(texture))
    assert capture.format == "rgba32f" and (np.asarray(capture.read()) == 5.25).all()
    give_storage(texture, 16, 12)
    tensor = capture.read()
    assert (tensor.shape, tensor.dtype, capture.width) == ((12, 16, 4), "uint8", 16)
    give_storage(texture, 20, 12)
    assert capture.read(region=(17, 0, 3, 2)).shape == (2, 3, 4)


def test_a_layered_framebuffer_is_refused(gl, interop):
    target = interop.create_render_target(2, 2, layers=3)
    with pytest.raises(cgl.UsageError, match="layer"):
        interop.create_capture(target.framebuffer(None)).read()


def test_bytes_are_picture_codes_in_float_formats_too(gl, interop):
    texture = gl.texture((1, 1), 4, dtype="f2")
    image = interop.adopt_image(texture)
    image.write(np.full((1, 1, 4), 128, "uint8"))
    assert np.frombuffer(texture.read(), "f2").tolist() == [np.float16(128 / 255)] * 4
    texture.write(np.float16([1, 0.4, 0.2, 1]))
    assert list(image.read(dtype="uint8").tobytes()) == [255, 102, 51, 255]


def test_a_scale_makes_the_default_tensor_a_float(gl, interop):
    image = interop.adopt_image(gl.texture((1, 1), 1, b"\x40"))
    assert image.read(scale=2, offset=-1).item() == pytest.approx(-0.498, abs=1e-3)


def test_a_mask_comes_out_as_a_mask(interop, library):
    image, mask = interop.create_image(3, 1, "r8"), np.array([[True, False, True]])
    image.write(library.tensor(mask))
    back = library.to_host(library.take(image.read(dtype=bool, layout="hw")))
    assert back.dtype == bool and np.array_equal(back, mask)


def test_a_buffer_refuses_what_would_be_scrambled_or_misread(gl, interop):
    vbo = gl.buffer(bytes(96))
    buffer = interop.adopt_buffer(vbo, (4, 6), "float32")
    for shape in ((4, 3), (6, 4), (2, 3, 4), (4, 1)):
        with pytest.raises(cgl.UsageError, match=r"buffer's is \[4, 6\]"):
            buffer.write(np.ones(shape, "float32"))
    for shape, offset in (((1, 6), 4), ((2,), 2)):
        with pytest.raises(cgl.UsageError, match="`offset` counts bytes"):
            buffer.write(np.ones(shape, "float32"), offset=offset)
    for dtype in ("float64", "int64"):
        with pytest.raises(cgl.UsageError, match="`dtype`"):
            interop.adopt_buffer(vbo).write(np.ones(3, dtype))
    assert not any(vbo.read())
    buffer = interop.adopt_buffer(vbo, (4, 6), "float32")
    for shape in ((4, 6), (2, 6), (24,), (2, 2, 6), (4, 6, 1)):
        values = random(shape, "float32", len(shape))
        buffer.write(values)
        assert vbo.read(values.nbytes) == values.tobytes()


def test_a_buffer_takes_bytes_and_structured_arrays(gl, interop):
    vbo = gl.buffer(reserve=32)
    buffer = interop.adopt_buffer(vbo, (2, 4), "float32")
    vertices = np.array([((1, 2, 3), (4, 5, 6, 7))] * 4, [("at", "3f4"), ("color", "4u1")])[::2]
    buffer.write(vertices)
    for offset, data in enumerate((b"a", bytearray(b"b"), memoryview(b"c"))):
        buffer.write(data, offset=offset)
    assert vbo.read() == b"abc" + vertices.tobytes()[3:]


@pytest.mark.parametrize("size", [64, 128])
def test_a_buffer_can_be_adopted_again_after_orphaning(gl, interop, size):
    vbo = gl.buffer(reserve=64)
    earlier = interop.adopt_buffer(vbo)
    earlier.write(bytes(64))
    vbo.orphan(size)
    points = interop.adopt_buffer(vbo)
    points.write(bytes(range(size)))
    assert vbo.read() == bytes(range(size))
    with pytest.raises(cgl.UsageError, match="adopted again"):
        earlier.read()


def test_a_texture_can_be_adopted_again_with_new_storage(gl, interop):
    texture = gl.texture((2, 2), 4)
    earlier = interop.adopt_image(texture)
    give_storage(texture, 3, 3)
    # NVIDIA's GL itself refuses new storage for a texture that CUDA has registered.
    if gl.error == "GL_INVALID_OPERATION":
        assert earlier.read().shape == (2, 2, 4)
        earlier.close()
        give_storage(texture, 3, 3)
    else:
        with pytest.raises(cgl.UsageError, match="Adopt it again"):
            earlier.read()
    assert interop.adopt_image(texture).read().shape == (3, 3, 4)


def test_a_texture_that_takes_a_deleted_ones_name_can_be_adopted(gl, interop):
    texture = gl.texture((3, 3), 4)
    with interop.adopt_image(texture):
        texture.release()
        successor = gl.texture((3, 3), 4, bytes(range(36)))
        assert interop.adopt_image(successor).read(bottom_first=True).tobytes() == bytes(range(36))


def test_a_refused_adoption_leaves_the_earlier_one(gl, interop):
    vbo, volume = gl.buffer(b"ab"), gl.texture3d((1, 1, 2), 1, b"cd")
    buffer, image = interop.adopt_buffer(vbo), interop.adopt_image(volume)
    with pytest.raises(cgl.UsageError, match="does not fit"):
        interop.adopt_buffer(vbo, 100)
    with pytest.raises(cgl.UsageError, match="target"):
        interop.adopt_image(volume.glo, "2d")
    assert [it.tobytes() for it in interop.read(buffer, image)] == [b"ab", b"cd"]


def test_a_released_wrapper_is_refused_even_if_gl_uses_its_name_again(gl, interop):
    wrappers = gl.buffer(b"a"), gl.texture((1, 1), 1), gl.simple_framebuffer((1, 1))
    makers = interop.adopt_buffer, interop.adopt_image, interop.create_capture
    for wrapper, make in zip(wrappers, makers, strict=True):
        with make(wrapper) as ours:
            # As after `release`, but the name stays that of an object, as when it is reused.
            native, wrapper.mglo = wrapper.mglo, moderngl.InvalidObject()
            with pytest.raises(cgl.UsageError, match="released"):
                ours.read()
            wrapper.mglo = native


def test_a_wrappers_own_write_after_ours_wins(gl, interop, library):
    for size in (256, 1 << 20):
        vbo = gl.buffer(reserve=size)
        interop.adopt_buffer(vbo).write(library.tensor(np.full(size, 1, "uint8")))
        vbo.write(bytes([2]) * size)
        assert set(vbo.read()) == {2}


def test_an_object_of_another_context_or_an_unknown_wrapper_is_refused(context, gl):
    class Unknown:
        id = handle = gl.texture((2, 2), 4).glo

    for thing in (Unknown(), True):
        with pytest.raises(cgl.UsageError, match="neither a GL name"):
            cgl.Interop().adopt_image(thing)
    buffer = gl.buffer(reserve=4)
    other = cgl.Interop.headless()
    with pytest.raises(cgl.UsageError, match="another GL context"):
        other.adopt_buffer(buffer)
    assert other.create_buffer(1).read() == 0
    context.__enter__()


def test_origin_top_keeps_a_tensors_rows(gl, interop):
    texture, pixels = gl.texture((3, 2), 4), random((2, 3, 4))
    image = interop.adopt_image(texture, origin="top")
    image.write(pixels)
    assert texture.read() == pixels.tobytes() and np.array_equal(image.read(), pixels)
    assert np.array_equal(image.read(bottom_first=True), pixels[::-1])


def test_gl_tests_its_geometry_against_a_depth_tensor(gl, interop, library):
    depth = gl.depth_texture((2, 2))
    framebuffer, image = gl.framebuffer(gl.texture((2, 2), 1), depth), interop.adopt_image(depth)
    lens = cgl.Projection(1, 9, orthographic=True)
    for z, options in (([0.25, 0.75], {}), ([3, 7], {"projection": lens})):
        framebuffer.clear()
        image.write(library.tensor(np.float32([z, z[:1] * 2])), **options)
        draw_white(gl, framebuffer, 0.5)
        assert list(framebuffer.read(components=1)) == [0, 0, 0, 255]


def test_a_new_render_targets_first_depth_test_passes(gl, interop):
    target = interop.create_render_target(2, 1, "r8")
    draw_white(gl, gl.detect_framebuffer(target.framebuffer()), 0.9)
    assert list(target.color.read().tobytes()) == [255, 255]


@pytest.mark.parametrize(
    ("internal_format", "channels"),
    [(0x881B, 3), (0x8C3A, 3), (0x8059, 4), (0x8F97, 4), (0x8D62, 3), (0x8054, 3), (0x8C3D, 3)],
    ids=["rgb16f", "r11f_g11f_b10f", "rgb10_a2", "rgba8_snorm", "rgb565", "rgb16", "rgb9_e5"],
)
def test_any_format_that_gl_can_read_back_can_be_read(gl, interop, internal_format, channels):
    values = random((2, 3, channels), "float32")
    texture = gl.texture((3, 2), channels, values, dtype="f4", internal_format=internal_format)
    expected = np.frombuffer(texture.read(), "f4").reshape(values.shape)[::-1]
    assert np.allclose(interop.adopt_image(texture).read(dtype="float32"), expected, atol=1 / 255)


def test_a_read_fills_the_callers_tensor(interop, library):
    image, pixels = interop.create_image(7, 5), random((5, 7, 4))
    buffer = interop.create_buffer((5, 7, 4))
    interop.write({image: pixels, buffer: pixels})
    floats, codes = library.tensor(np.zeros((3, 5, 7), "f4")), library.tensor(0 * pixels)
    if library.is_writable:
        assert image.read(out=floats) is floats and buffer.read(out=codes) is codes
        assert np.allclose(library.download(floats), pixels[..., :3].transpose(2, 0, 1) / 255)
        assert np.array_equal(library.download(codes), pixels)
    else:
        with pytest.raises(cgl.UsageError, match="in place"):
            image.read(out=floats)


def test_an_option_that_cannot_be_obeyed_is_an_error_of_the_package(interop):
    image, pixels = interop.create_image(2, 3), np.ones((3, 2, 3), "uint8")
    frozen = np.zeros((3, 2, 4), "uint8")
    frozen.flags.writeable = False
    for call, cause in [
        (lambda: image.read(chanels=3), "`chanels` is no option"),
        (lambda: image.read(level=-1), "`level` cannot be"),
        (lambda: image.read(region=(0, 0, 1)), "`region` cannot be"),
        (lambda: image.read(channels=0), "channels"),
        (lambda: image.read(layout="hw", channels=3), "channels"),
        (lambda: image.read(scale=[1, 2]), "2 values, for 4 channels"),
        (lambda: image.read(out=frozen), "in place"),
        (lambda: image.read(out=np.zeros((3, 2, 4)), dtype="uint8"), "`dtype`"),
        (lambda: image.write(pixels, dtype="float32"), "`dtype`"),
        (lambda: image.write(pixels, channels=4), "`channels`"),
        (lambda: interop.create_image(-1, 2), "`width`"),
        (lambda: interop.create_image(2.5, 2), "`width`"),
        (lambda: interop.create_image(2, 2, origin="upper"), "origin"),
        (lambda: interop.create_buffer("3"), "`shape`"),
        (lambda: interop.create_capture(0), "width and height"),
        (lambda: interop.read(pixels), "adopt it first"),
        (lambda: interop.map(image, image).__enter__(), "twice"),
        (lambda: interop.why_not(None), "route"),
    ]:
        with pytest.raises(cgl.UsageError, match=cause):
            call()
    assert interop.read() == () and interop.write({}) is None


@pytest.mark.simulated
def test_a_refused_call_neither_waits_nor_allocates_nor_maps_nor_writes(interop, driver):
    image, buffer = interop.create_image(2, 2), interop.create_buffer(4)
    pinned = driver.page_locked(4)
    pinned[:] = 1
    calls = "cuStreamSynchronize", "cuMemAlloc_v2", "cuGraphicsMapResources", "cuStreamWaitEvent"
    cgl.empty_cache()
    before = [driver.count(it) for it in calls]
    for call in (
        lambda: interop.write({buffer: pinned, image: np.ones((3, 3))}),
        lambda: interop.read(buffer, image.using(tiles=(3, 1))),
        lambda: interop.map(buffer, image.using(level=1)).__enter__(),
        lambda: image.read(out=pinned),
    ):
        with pytest.raises(cgl.UsageError):
            call()
    assert [driver.count(it) for it in calls] == before
    assert not any(buffer.read().tobytes())
