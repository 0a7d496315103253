"""The real toolkits' objects. Each toolkit has a process of its own, since it owns its context."""

import pytest
from libraries import run

pytestmark = pytest.mark.linux


def passes(start, code):
    done = run(start + code + '\n    print("passed", flush=True)\n    os._exit(0)')
    assert done.stdout == "passed\n", done.stderr


START = """
    import pytest
    pixels = np.random.default_rng(0).integers(0, 256, (6, 8, 4), "uint8")
    pixels[..., 3] = 255
"""
VISPY = (
    START
    + """
    from vispy import app, gloo, scene
    from OpenGL import GL
    canvas = scene.SceneCanvas(size=(80, 60), show=True)
    app.process_events()
    canvas.set_current()
    interop = cgl.Interop()

    def stored(texture):
        canvas.context.glir.associate(texture.glir)
        canvas.context.flush_commands()
        canvas.context.shared.parser.get_object(texture.id).activate()
        target = GL.GL_TEXTURE_3D if isinstance(texture, gloo.Texture3D) else GL.GL_TEXTURE_2D
        return bytes(GL.glGetTexImage(target, 0, GL.GL_RGBA, GL.GL_UNSIGNED_BYTE))
"""
)
PYGLET = (
    START
    + """
    import pyglet
    window = pyglet.window.Window(64, 48)
    interop = cgl.Interop()
"""
)
QT = (
    START
    + """
    from OpenGL import GL
    from PyQt6 import QtOpenGL, QtOpenGLWidgets, QtWidgets
    application = QtWidgets.QApplication([])

    class Widget(QtOpenGLWidgets.QOpenGLWidget):
        def paintGL(self):
            GL.glClearColor(self.width() / 255, 0, 0, 1)
            GL.glClear(GL.GL_COLOR_BUFFER_BIT)

    def shown(widget, width, height):
        widget.resize(width, height)
        widget.show()
        application.processEvents()
        widget.grabFramebuffer()
        widget.makeCurrent()
        return widget

    widget = shown(Widget(), 40, 30)
    interop = cgl.Interop()
"""
)

vispy = pytest.mark.needs("vispy", "PyQt6")
pytestmark = pytest.mark.display


@vispy
def test_vispys_texture_among_many_is_written_as_its_own_set_data_does():
    code = """
    textures = [gloo.Texture2D(np.zeros_like(pixels)) for _ in range(200)]
    for texture in reversed(textures):
        stored(texture)
    image = interop.adopt_image(textures[7])
    textures[7].set_data(pixels[::-1].copy())  # VisPy only queues it.
    image.write(pixels)
    assert stored(textures[7]) == stored(gloo.Texture2D(pixels))
    assert [any(stored(it)) for it in textures].count(True) == 1
    textures[7].set_data(255 - pixels)
    assert np.array_equal(image.read(), 255 - pixels)
    """
    passes(VISPY, code)


@vispy
def test_vispys_images_and_volumes_show_what_set_data_would():
    code = """
    view = canvas.central_widget.add_view()
    volume = np.random.default_rng(1).random((5, 6, 8), "float32")
    for make, data, texture_format in [
        (scene.Image, pixels, None),
        (scene.Image, pixels[..., :3].copy(), "auto"),
        (scene.Image, volume[0], "auto"),
        (scene.Image, volume[0], None),
        (scene.Volume, volume, "auto"),
        (scene.Volume, volume, None),
    ]:
        clim = (0, 255 if data.dtype == "uint8" else 1)
        visual = make(np.zeros_like(data), clim=clim, texture_format=texture_format)
        view.camera = "turntable" if make is scene.Volume else "panzoom"
        view.add(visual)
        view.camera.set_range(*[(0, 8)] * 3)
        canvas.set_current()
        interop.adopt_image(visual).write(data)
        ours = canvas.render().astype(int)
        visual.set_data(data)
        assert ours[..., :3].std() > 9, (make, texture_format)
        assert np.abs(ours - canvas.render()).max() <= 2, (make, texture_format)
        visual.parent = None
    """
    passes(VISPY, code)


@vispy
def test_vispys_buffers_and_what_is_not_sure():
    code = """
    points = gloo.VertexBuffer(np.float32([[1, 2], [3, 4]]))
    assert np.asarray(interop.adopt_buffer(points, 4, "f4").read()).tolist() == [1, 2, 3, 4]
    with pytest.raises(cgl.UsageError, match="whole buffer"):
        interop.adopt_buffer(points[1:])
    with pytest.raises(cgl.UsageError, match="is no texture"):
        interop.adopt_image(points)
    texture = gloo.Texture2D(pixels)
    stored(texture)
    other = app.Canvas(show=True)
    app.process_events()
    other.set_current()
    with pytest.raises(cgl.UsageError, match="another GL context"):
        cgl.Interop().adopt_image(texture)
    """
    passes(VISPY, code)


@pytest.mark.needs("pyglet")
def test_pyglets_textures_regions_and_buffers():
    code = """
    texture = pyglet.image.Texture.create(16, 12)
    region = texture.get_region(2, 3, 8, 6)
    with pytest.raises(cgl.UsageError, match=r"owner.*region=\\(2, 3, 8, 6\\)"):
        interop.adopt_image(region)
    interop.adopt_image(region.owner).using(region=(2, 3, 8, 6)).write(pixels)
    assert bytes(region.get_image_data().get_data("RGBA")) == pixels[::-1].tobytes()
    assert interop.adopt_image(texture.get_region(0, 0, 16, 12)).read().shape == (12, 16, 4)
    buffer = pyglet.graphics.vertexbuffer.BufferObject(2)
    buffer.set_data(b"ab")
    assert interop.adopt_buffer(buffer).read().tobytes() == b"ab"
    framebuffer = pyglet.image.buffer.Framebuffer()
    framebuffer.attach_texture(texture)
    assert np.array_equal(interop.create_capture(framebuffer).read(region=(2, 3, 8, 6)), pixels)
    config = window.config
    other = pyglet.window.Window(context=config.create_context(None))
    with pytest.raises(cgl.UsageError, match="another GL context"):
        cgl.Interop().adopt_image(texture)
    """
    passes(PYGLET, code)


@pytest.mark.needs("PyQt6")
def test_a_capture_follows_a_qt_widget_through_resizes():
    code = """
    capture = interop.create_capture(widget)
    for width, height in ((40, 30), (90, 70), (33, 20)):
        shown(widget, width, height)
        assert (capture.width, capture.height) == (width, height)
        assert np.array_equal(capture.read(), np.full((height, width, 4), [width, 0, 0, 255]))
    other = shown(Widget(), 10, 10)
    with pytest.raises(cgl.UsageError, match="makeCurrent"):
        cgl.Interop().create_capture(widget)
    """
    passes(QT, code)


@pytest.mark.needs("PyQt6")
def test_qts_buffers_and_framebuffer_objects():
    code = """
    buffer = QtOpenGL.QOpenGLBuffer()
    buffer.create(), buffer.bind(), buffer.allocate(b"ab", 2)
    assert interop.adopt_buffer(buffer).read().tobytes() == b"ab"
    framebuffer = QtOpenGL.QOpenGLFramebufferObject(8, 6)
    interop.adopt_image(framebuffer.texture()).write(pixels)
    assert framebuffer.toImage().pixelColor(1, 0).getRgb() == tuple(pixels[0, 1])
    assert np.array_equal(interop.create_capture(framebuffer).read(), pixels)
    with pytest.raises(cgl.UsageError, match="is no texture"):
        interop.adopt_image(framebuffer)
    """
    passes(QT, code)
