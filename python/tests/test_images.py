import ctypes
import importlib

import cuda_gl_interop as cgl
import numpy as np
import pytest
from libraries import random


def in_gl(texture, dtype="uint8"):
    """Top row first."""
    pixels = np.frombuffer(texture.read(), dtype)
    return pixels.reshape(texture.height, texture.width, texture.components)[::-1]


@pytest.mark.parametrize(
    ("channels", "gl_type", "dtype"),
    [
        (4, "f1", "uint8"),
        (3, "f1", "uint8"),
        (1, "f4", "float32"),
        (2, "f2", "float16"),
        (1, "i4", "int32"),
    ],
)
def test_a_tensor_reaches_a_bound_texture_and_comes_back(
    gl, interop, library, channels, gl_type, dtype
):
    texture, pixels = gl.texture((7, 5), channels, dtype=gl_type), random((5, 7, channels), dtype)
    texture.use()
    image = interop.adopt_image(texture)
    image.write(library.tensor(pixels))
    assert np.array_equal(in_gl(texture, dtype), pixels)
    back = library.to_host(library.take(image.read()))
    assert back.dtype == dtype and np.array_equal(back, pixels)


def test_floats_with_channels_first_and_any_strides_fill_a_normalised_texture(gl, interop, library):
    texture, pixels = gl.texture((7, 5), 4), random((5, 7, 3))
    image, floats = interop.adopt_image(texture.glo), (pixels / 255).astype("float32")
    for tensor in (
        library.tensor(floats, (2, 0, 1)),
        library.tensor(floats.transpose(2, 0, 1).copy()),
    ):
        texture.write(bytes(140))
        image.write(tensor)
        assert np.array_equal(in_gl(texture), np.dstack([pixels, np.full((5, 7), 255)]))
    halves = library.take(image.read(layout="chw", dtype="float16", channels=3, scale=2, offset=-1))
    assert np.allclose(library.to_host(halves), 2 * floats.transpose(2, 0, 1) - 1, atol=1e-3)


def test_numpys_doubles_backward_strides_and_read_only_arrays(gl, interop):
    texture, grey = gl.texture((7, 5), 4), random((5, 7))
    image, doubles = interop.adopt_image(texture), grey[::-1] / 255
    doubles.flags.writeable = False
    for array in (doubles[::-1], grey[:, ::-1].copy()[:, ::-1]):
        texture.write(bytes(140))
        image.write(array)
        assert np.array_equal(in_gl(texture)[..., 2], grey)


def test_a_shape_that_can_be_read_two_ways_needs_a_layout(interop):
    image, cube = interop.create_image(3, 3), random((3, 3, 3))
    with pytest.raises(cgl.UsageError, match='layout="hwc" or layout="chw"'):
        image.write(cube)
    image.write(cube, layout="chw")
    assert np.array_equal(image.read(channels=3), cube.transpose(1, 2, 0))
    with pytest.raises(cgl.UsageError, match="H = 3, W = 3"):
        image.write(random((3, 4)))
    with interop.create_image(4, 4).map() as tensor:
        assert tensor.shape == (4, 4, 4)


def test_row_order_regions_levels_and_blue_first(interop):
    image, pixels = interop.create_image(8, 6, levels=2), random((6, 8, 4))
    image.write(pixels)
    turned = image.read(bottom_first=True)
    assert turned.bottom_first and np.array_equal(turned, pixels[::-1])
    image.write(turned)
    assert np.array_equal(image.read(bgr=True, channels=3), pixels[..., 2::-1])
    assert np.array_equal(image.read(region=(1, 0, 3, 2)), pixels[4:, 1:4])
    image.write(pixels[:3, :4], level=1)
    assert np.array_equal(image.read(level=1), pixels[:3, :4])
    assert np.array_equal(image.read(tiles=(2, 1)), [pixels[:, :4], pixels[:, 4:]])


@pytest.mark.parametrize("make", ["texture_array", "texture3d"])
def test_layers_and_slices_are_a_batch(gl, interop, make):
    texture, batch = getattr(gl, make)((5, 3, 6), 2), random((6, 2, 3, 5))
    image = interop.adopt_image(texture)
    image.write(batch)
    stored = batch.transpose(0, 2, 3, 1)
    # Only 2D pictures have a top.
    assert texture.read() == (stored if make == "texture3d" else stored[:, ::-1]).tobytes()
    assert np.array_equal(image.read(layout="nchw"), batch)


def test_the_objects_of_other_wrappers_are_known_by_their_names(gl, interop):
    class Pyglet:
        id, target = gl.texture_cube((2, 2), 4).glo, 0x8513

    class Qt:
        def textureId(self):
            return gl.texture((4, 1), 1).glo

    plain = [np.uint32(gl.texture((1, 1), 4).glo), ctypes.c_uint(gl.texture((1, 1), 2).glo)]
    things = [Pyglet(), Qt(), gl.renderbuffer((3, 2)), *plain]
    shapes = [interop.adopt_image(thing).read().shape for thing in things]
    assert shapes == [(6, 2, 2, 4), (1, 4, 1), (2, 3, 4), (1, 1, 4), (1, 1, 2)]


def test_mistakes_are_exceptions_with_the_way_round(gl, interop):
    with pytest.raises(cgl.UsageError, match="create_capture"):
        interop.adopt_image(gl.texture((4, 4), 4, samples=4))
    with pytest.raises(cgl.UsageError, match="neither a GL name"):
        interop.adopt_image("texture")
    with pytest.raises(cgl.UsageError, match="rgba8"):
        interop.create_image(4, 4, "rgba9")
    image = interop.adopt_image(texture := gl.texture((4, 2), 4))
    with pytest.raises(cgl.UsageError, match="registered already"):
        interop.adopt_image(texture)
    for tensor in (
        [[1]],
        np.zeros((2, 4), "complex64"),
        np.zeros((0, 4)),
    ):
        with pytest.raises(cgl.UsageError):
            image.write(tensor)
    with pytest.raises(TypeError):
        image.read(chanels=3)
    texture.release()
    with pytest.raises(cgl.UsageError, match="deleted"):
        image.read()
    image.close()
    with pytest.raises(cgl.UsageError, match="closed"):
        image.read()


@pytest.mark.gpu
def test_cupys_backward_strides(interop):
    cupy, pixels = importlib.import_module("cupy"), random((5, 7, 4))
    image = interop.create_image(7, 5)
    image.write(cupy.asarray(pixels)[::-1, :, ::-1])
    assert np.array_equal(image.read(), pixels[::-1, :, ::-1])


def test_an_object_of_another_kind_is_refused_although_its_name_fits(gl, interop):
    texture, buffer = gl.texture((2, 2), 4), gl.buffer(reserve=16)
    framebuffer = gl.framebuffer(texture)
    for call, wrong in [
        (interop.adopt_image, (framebuffer, buffer)),
        (interop.adopt_buffer, (texture, framebuffer, gl.renderbuffer((2, 2)))),
        (interop.create_capture, (texture, gl.renderbuffer((2, 2)))),
    ]:
        for thing in wrong:
            with pytest.raises(cgl.UsageError, match=f"this {type(thing).__name__} is no"):
                call(thing)


@pytest.mark.parametrize("options", [{"channels": 3}, {"layout": "hw"}])
def test_mapping_cannot_spoil_channels_that_it_does_not_lend(interop, options):
    image, pixels = interop.create_image(2, 1), random((1, 2, 4))
    image.write(pixels)
    with pytest.raises(cgl.UsageError, match="all 4 channels"), image.using(**options).map():
        pass
    with image.using(layout="chw", dtype="float32", bgr=True).map():
        pass
    assert np.array_equal(image.read(), pixels)


@pytest.mark.parametrize(
    ("format", "true"), [("r8", 255), ("r16", 65535), ("r32f", 1), ("r8ui", 1), ("r32i", 1)]
)
def test_a_masks_true_is_one_in_every_format(interop, format, true):
    image = interop.create_image(2, 1, format)
    mask = np.array([[True, False]])
    image.write(np.uint8([[0, 1]]))
    image.write(mask)
    assert np.asarray(image.read()).ravel().tolist() == [true, 0]
    image.write(mask.astype("float32"), scale=4, offset=-2)
    as_floats = np.asarray(image.read())
    image.write(mask, scale=4, offset=-2)
    assert np.array_equal(image.read(), as_floats)
