"""Seeded cases against GL's own uploads and read-backs, for each format, type and option."""

import ctypes
import random

import numpy as np
import pytest
from libraries import GL

COLOR_FORMATS = {1: 0x1903, 2: 0x8227, 3: 0x1907, 4: 0x1908}
INTEGER_FORMATS = {1: 0x8D94, 2: 0x8228, 3: 0x8D98, 4: 0x8D99}
TYPES = {
    "int8": 0x1400,
    "uint8": 0x1401,
    "int16": 0x1402,
    "uint16": 0x1403,
    "int32": 0x1404,
    "uint32": 0x1405,
    "float32": 0x1406,
    "float16": 0x140B,
}
DTYPES = [*TYPES, "float64", "int64", "uint64", "bool"]
TARGETS = {"2d": 0x0DE1, "array": 0x8C1A, "3d": 0x806F, "cube": 0x8513, "rectangle": 0x84F5}
# The type of a channel, by how a format's name ends.
SUFFIXES = {
    "8": "uint8",
    "16": "uint16",
    "16f": "float16",
    "32f": "float32",
    "8ui": "uint8",
    "16ui": "uint16",
    "32ui": "uint32",
    "8i": "int8",
    "16i": "int16",
    "32i": "int32",
}
FORMATS = {
    prefix + suffix: (len(prefix), dtype)
    for prefix in ("r", "rg", "rgba")
    for suffix, dtype in SUFFIXES.items()
} | {
    "rgb8": (3, "uint8"),
    "rgb32f": (3, "float32"),
    "srgb8": (3, "uint8"),
    "srgb8_alpha8": (4, "uint8"),
}
CASES_FOR_EACH_FORMAT = 24


def address(array):
    return ctypes.c_void_p(array.ctypes.data)


class Case:
    """A texture and a choice of options. `pixels` are always N×H×W×C, in GL's own order."""

    def __init__(self, interop, format, index):
        choose = random.Random(f"{format} {index}")
        self.format, self.seed = format, index
        self.own_channels, self.own_dtype = FORMATS[format]
        self.is_integer = format.endswith("i")
        self.dtype = DTYPES[index % len(DTYPES)]
        self.kind = choose.choice([*TARGETS, "2d"])
        self.channels = choose.randint(1, 4)
        has_top = self.kind not in ("3d", "cube")
        origin = choose.choice(["bottom", "top"]) if has_top else None
        levels = 1 if self.kind == "rectangle" else choose.randint(1, 2)
        self.level = levels - 1
        width = choose.choice([12, 20])
        height = width if self.kind == "cube" else 16
        layers = {"array": 3, "3d": 6}.get(self.kind, 1)
        self.images = [
            interop.create_image(
                width, height, format, target=self.kind, layers=layers, levels=levels, origin=origin
            )
            for _ in range(2)
        ]
        count = {"cube": 6, "3d": layers >> self.level}.get(self.kind, layers)
        self.extent = (count, height >> self.level, width >> self.level)

        self.options = {"level": self.level}
        self.region = (0, 0, self.extent[2], self.extent[1])
        if choose.random() < 0.3:
            self.region = self.options["region"] = (1, 2, 4, 2)
        self.is_flipped = origin == "bottom"
        if has_top and choose.random() < 0.3:
            self.options["bottom_first"], self.is_flipped = True, not self.is_flipped
        if choose.random() < 0.2:
            self.options["tiles"] = (2, 1)
            count *= 2
        if self.channels >= 3 and choose.random() < 0.3:
            self.options["bgr"] = True
        if self.dtype in ("float32", "float64") and choose.random() < 0.7:
            self.options["scale"] = [2, 4, 0.5, -1][: self.channels]
            self.options["offset"] = -1
        layouts = ["nhwc", "nchw", "nhw"] + ["hwc", "chw", "hw"] * (count == 1)
        fitting = [it for it in layouts if "c" in it or self.channels == 1]
        self.options["layout"] = choose.choice(fitting)

    def __repr__(self):
        return f"{self.format} {self.kind} {self.dtype}×{self.channels} {self.options}"

    def gl_dtype(self):
        """The type in which GL takes values that mean what this case's tensor means."""
        if self.is_integer:
            return self.own_dtype
        if self.dtype in ("uint8", "uint16"):
            return self.dtype
        is_code = "int" in self.dtype and not self.format.endswith("f")
        return self.own_dtype if is_code else "float32"

    def values(self, shape, dtype):
        """Values that the tensor and the picture can both hold."""
        draws = np.random.default_rng(self.seed).random(shape)
        if self.dtype == "bool":
            full = np.iinfo(dtype).max if "int" in dtype and not self.is_integer else 1
            return (draws < 0.5).astype(dtype) * np.array(full, dtype)
        if self.is_integer or "int" in self.dtype and self.dtype not in ("uint8", "uint16"):
            return np.floor(draws * 128).astype(dtype)
        if dtype.startswith("uint"):
            return (draws * np.iinfo(dtype).max).astype(dtype)
        return draws.astype("float16").astype(dtype)

    def tensor_of(self, pixels):
        """The options, as NumPy would apply them."""
        if self.is_flipped:
            pixels = pixels[:, ::-1]
        if "tiles" in self.options:
            halves = np.stack(np.split(pixels, 2, axis=2), axis=1)
            pixels = halves.reshape(-1, *halves.shape[2:])
        if "bgr" in self.options:
            pixels = pixels[..., [2, 1, 0, 3][: self.channels]]
        if "scale" in self.options:
            pixels = pixels * np.array(self.options["scale"]) + self.options["offset"]
        layout = self.options["layout"]
        order = [axis for axis in "nhwc" if axis not in layout] + list(layout)
        pixels = pixels.transpose(["nhwc".index(axis) for axis in order])
        return pixels[(0,) * (4 - len(layout))].astype(self.dtype)

    def faces(self, image):
        """Binds it, and gives each target that has pixels."""
        GL.glPixelStorei(0x0CF5, 1), GL.glPixelStorei(0x0D05, 1)  # Rows are tight both ways.
        GL.glBindTexture(TARGETS[self.kind], image.gl_name)
        return range(0x8515, 0x851B) if self.kind == "cube" else [TARGETS[self.kind]]

    def layout_in_gl(self, pixels):
        formats = INTEGER_FORMATS if self.is_integer else COLOR_FORMATS
        return formats[pixels.shape[-1]], TYPES[pixels.dtype.name]

    def upload(self, image, pixels, x=0, y=0):
        pixels = np.ascontiguousarray(pixels)
        count, height, width, _ = pixels.shape
        for face, target in enumerate(self.faces(image)):
            data = (*self.layout_in_gl(pixels), address(pixels[face:]))
            if self.kind in ("array", "3d"):
                GL.glTexSubImage3D(target, self.level, x, y, 0, width, height, count, *data)
            else:
                GL.glTexSubImage2D(target, self.level, x, y, width, height, *data)

    def download(self, image, dtype):
        pixels = np.zeros((*self.extent, 4), dtype)
        for face, target in enumerate(self.faces(image)):
            GL.glGetTexImage(target, self.level, *self.layout_in_gl(pixels), address(pixels[face:]))
        return pixels

    def fill(self, *images):
        """With values that are exact in the picture, whatever GL's rounding is."""
        pixels = self.values((*self.extent, self.own_channels), self.own_dtype)
        for image in images:
            self.upload(image, pixels)


def assert_same(found, expected, case, is_exact):
    """GL may round either way, so where a value is converted it is allowed one step."""
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), case
    if is_exact:
        steps = 0
    elif found.dtype.kind == "f":
        steps = 2e-3 if "float16" in (found.dtype.name, case.own_dtype) else 1e-6
    else:
        steps = 1
    assert np.abs(found.astype("f8") - expected.astype("f8")).max() <= steps, case


def cases(interop, format):
    for index in range(CASES_FOR_EACH_FORMAT):
        case = Case(interop, format, index)
        yield case
        for image in case.images:
            image.close()


def expected_tensor(case, pixels):
    x, y, width, height = case.region
    return case.tensor_of(pixels[:, y : y + height, x : x + width, : case.channels])


def is_read_exactly(case):
    is_converted = case.dtype != case.own_dtype and case.dtype != "bool"
    return case.is_integer or not (is_converted or "scale" in case.options)


@pytest.mark.parametrize("format", FORMATS)
def test_a_write_stores_what_gl_tex_sub_image_does(gl, interop, format):
    for case in cases(interop, format):
        ours, theirs = case.images
        case.fill(ours, theirs)
        x, y, width, height = case.region
        pixels = case.values((case.extent[0], height, width, case.channels), case.gl_dtype())
        ours.write(case.tensor_of(pixels), **case.options)
        is_grey = case.channels == 1 and case.own_channels >= 3
        case.upload(theirs, pixels.repeat(3, axis=-1) if is_grey else pixels, x, y)
        found, expected = (case.download(it, case.own_dtype) for it in case.images)
        is_exact = case.is_integer or case.gl_dtype() == case.own_dtype
        assert_same(found, expected, case, is_exact and "scale" not in case.options)


@pytest.mark.parametrize("format", FORMATS)
def test_a_read_gives_what_gl_get_tex_image_does(gl, interop, format):
    for case in cases(interop, format):
        image = case.images[0]
        case.fill(image)
        expected = expected_tensor(case, case.download(image, case.gl_dtype()))
        if case.dtype == "int8" and case.channels == 4 and not case.is_integer:
            expected = expected_tensor(case, case.download(image, case.gl_dtype()).clip(0, 127))
        elif case.dtype == "int16" and case.own_dtype == "uint16":
            expected = expected_tensor(case, case.download(image, "uint16").clip(0, 32767))
        found = image.read(dtype=case.dtype, channels=case.channels, **case.options)
        assert_same(np.asarray(found), expected, case, is_read_exactly(case))
        out = np.zeros(expected.shape, expected.dtype)
        assert np.array_equal(image.read(out=out, **case.options), found), case


@pytest.mark.parametrize("samples", [0, 4])
@pytest.mark.parametrize("gl_type", ["f1", "f2", "f4", "nu2", "u1", "u2", "u4", "i1", "i2", "i4"])
def test_a_capture_gives_what_gls_own_resolve_and_read_do(gl, interop, gl_type, samples):
    is_integer = gl_type[0] in "ui"
    samples = min(samples, gl.max_integer_samples) if is_integer else samples
    kind = gl_type[0].replace("f", "").replace("n", "")
    scale = 100 if is_integer else 1 if gl_type in ("f1", "nu2") else 5.25
    program = gl.program(
        vertex_shader="#version 330\nvoid main() {"
        "gl_Position = vec4(gl_VertexID % 2 * 1.9 - 1, gl_VertexID / 2 * 1.7 - 1, 0, 1); }",
        fragment_shader=f"#version 330\nout {kind}vec4 color; void main() {{"
        f"color = {kind}vec4(fract(floor(gl_FragCoord.xyxy) * vec4(.1, .2, .3, .4)) * {scale}); }}",
    )
    for channels in (1, 2, 4):
        drawn, resolved = (
            gl.framebuffer(gl.renderbuffer((9, 7), channels, samples=count, dtype=gl_type))
            for count in (samples, 0)
        )
        drawn.use()
        drawn.clear()
        gl.vertex_array(program, []).render(vertices=3)
        gl.copy_framebuffer(resolved, drawn)
        expected = resolved.read(components=channels, dtype=gl_type, clamp=False)
        found = interop.create_capture(drawn.glo).read(bottom_first=True)
        assert found.shape == (7, 9, channels) and any(expected)
        assert found.tobytes() == expected
