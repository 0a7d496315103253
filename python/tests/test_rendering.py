import ctypes

import cuda_gl_interop as cgl
import numpy as np
import pytest
from libraries import GL, run

NEAR, FAR = 0.5, 20.0
FRAMEBUFFER, COLOR, DEPTH = 0x8D40, 0x1800, 0x1801


def window_depth(distance):
    return FAR * (distance - NEAR) / (distance * (FAR - NEAR))


def test_colour_and_metric_depth_of_anyones_framebuffer(gl, interop, library):
    scene = gl.simple_framebuffer((6, 4))
    scene.clear(0.2, 0.4, 0.6, 1, depth=window_depth(3))
    scene.clear(1, 0, 0, 1, depth=window_depth(1.5), viewport=(0, 0, 6, 1))
    color = interop.create_capture(scene).using(channels=3)
    depth = interop.create_capture(scene, 6, 4, "depth").using(projection=cgl.Projection(NEAR, FAR))
    pixels, metres = (library.to_host(library.take(it)) for it in interop.read(color, depth))
    assert np.array_equal(pixels[:, 0], [[51, 102, 153]] * 3 + [[255, 0, 0]])
    assert metres.shape == (4, 6) and np.allclose(metres[:, 5], [3, 3, 3, 1.5], rtol=1e-3)
    with pytest.raises(cgl.UsageError, match="only be read"):
        interop.write({color: pixels})
    with pytest.raises(cgl.UsageError, match="is for depth"):
        color.read(projection=cgl.Projection(NEAR, FAR))


def test_a_render_target_gives_a_batch_of_cameras(gl, interop):
    gl.simple_framebuffer((4, 2)).use()
    target, raw = interop.create_render_target(4, 2, layers=3), GL
    for frame in range(2):
        for camera in range(3):
            raw.glBindFramebuffer(FRAMEBUFFER, target.framebuffer(camera))
            raw.glClearBufferfv(COLOR, 0, (ctypes.c_float * 4)((camera + frame) / 255))
            raw.glClearBufferfv(DEPTH, 0, (ctypes.c_float * 1)(window_depth(camera + 1)))
        color, depth = interop.read(
            target.color.using(layout="nchw", dtype="float16", channels=3, scale=255),
            target.depth.using(projection=cgl.Projection(NEAR, FAR)),
        )
        assert (color.shape, depth.shape) == ((3, 3, 2, 4), (3, 2, 4))
        assert np.array_equal(np.asarray(color)[:, 0, 0, 0], np.arange(3) + frame)
        assert np.allclose(np.asarray(depth)[:, 1, 3], [1, 2, 3], rtol=1e-3)
    with pytest.raises(cgl.UsageError, match="without ids"):
        target.ids.read()
    gl.simple_framebuffer((1, 1)).use()


def test_moderngl_draws_cameras_side_by_side(gl, interop):
    target = interop.create_render_target(4, 1, "r8", depth=False)
    atlas = gl.detect_framebuffer(target.framebuffer())
    for camera in range(2):
        atlas.clear((camera + 5) / 255, viewport=(2 * camera, 0, 2, 1))
    assert np.array_equal(target.color.read(layout="nhw", tiles=(2, 1)), [[[5, 5]], [[6, 6]]])


@pytest.mark.linux
def test_mujocos_colour_and_depth_are_those_of_its_renderer(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "egl")
    done = run("""
        import mujoco
        model = mujoco.MjModel.from_xml_string('''<mujoco>
            <visual><quality offsamples="0"/></visual><worldbody><light pos="0 0 3"/>
            <geom type="plane" size="2 2 .1"/><geom size=".4" pos=".3 0 .5" rgba="1 .2 0 1"/>
            </worldbody></mujoco>''')
        data = mujoco.MjData(model)
        mujoco.mj_forward(model, data)
        near, far = (model.stat.extent * it for it in (model.vis.map.znear, model.vis.map.zfar))
        with mujoco.Renderer(model, 90, 120) as renderer:
            renderer.update_scene(data)
            pixels = renderer.render()
            interop, framebuffer = cgl.Interop(), renderer._mjr_context.offFBO
            projection = cgl.Projection(near, far, reversed=True)
            color, depth = map(np.asarray, interop.read(
                interop.create_capture(framebuffer, 120, 90).using(channels=3),
                interop.create_capture(framebuffer, 120, 90, "depth").using(projection=projection),
            ))
            renderer.enable_depth_rendering()
            error = np.abs(depth / renderer.render() - 1).max()
        print(np.array_equal(color, pixels), pixels.std() > 10, error < 1e-3, error)
    """)
    assert done.stdout.startswith("True True True"), done.stdout + done.stderr


def test_a_channel_takes_a_workers_tensors_to_gl(gl, interop, library):
    sender, receiver = interop.cuda_to_gl(
        {"picture": ((2, 3, 4), "uint8"), "points": ((5,), np.float32)}, policy="every"
    )
    picture, points = np.arange(24, dtype="uint8").reshape(2, 3, 4), np.arange(5, dtype="float32")
    assert receiver.latest() is None
    with pytest.raises(cgl.UsageError, match="`points` is missing"):
        sender.publish({"picture": picture})
    with pytest.raises(cgl.UsageError, match=r"f32 \[5\], but the tensor is float64"):
        sender.publish({"picture": picture, "points": np.zeros(5)})
    sender.publish({"picture": library.tensor(picture), "points": library.tensor(points)}, b"one")
    while (frame := receiver.latest()) is None:
        pass
    assert (frame.sequence, frame.metadata, frame.is_new) == (1, b"one", True)
    assert not receiver.latest().is_new
    texture = gl.external_texture(frame.texture("picture"), (3, 2), 4, 0, "f1")
    assert texture.read() == picture[::-1].tobytes()
    whole, copy = gl.external_buffer(frame.gl_name, frame.nbytes), gl.buffer(reserve=20)
    gl.copy_buffer(copy, whole, 20, read_offset=frame.ranges["points"].start)
    assert copy.read() == frame.read("points") == points.tobytes() and frame.nbytes == 276

    receiver.cancel()
    with pytest.raises(cgl.UsageError, match="moved on"):
        frame.texture("picture")
    with pytest.raises(cgl.Cancelled):
        sender.publish({"picture": picture, "points": points})
    receiver.close()
    with pytest.raises(cgl.Disconnected):
        sender.publish({"picture": picture, "points": points})


def test_a_channel_takes_renderings_to_a_worker(gl, interop, library):
    planes = {
        "color": ((2, 3, 4), "uint8"),
        "depth": ((2, 3), "float32"),
        "pose": ((2,), "float64"),
    }
    (sender, receiver), scene = interop.gl_to_cuda(planes), gl.simple_framebuffer((3, 2))
    scene.clear(1, 0, 0, 1, depth=1)
    scene.clear(0, 1, 0, 1, depth=0, viewport=(0, 0, 3, 1))
    with pytest.raises(cgl.UsageError, match="float32"):
        sender.publish(scene, {"color": 0, "depth": "depth", "pose": np.float32([1, 2, 3, 4])})
    assert (
        sender.publish(scene, {"color": 0, "depth": "depth", "pose": np.array([4.0, 5])}, b"x") == 1
    )
    frame = receiver.recv(10)
    color, depth = (library.to_host(library.take(frame[name])) for name in ("color", "depth"))
    assert np.array_equal(color[:, 0], [[255, 0, 0, 255], [0, 255, 0, 255]])
    assert np.array_equal(depth[:, 0], [1, 0]) and list(np.asarray(frame["pose"])) == [4, 5]
    with pytest.raises(TimeoutError):
        receiver.recv(0.01)


def test_a_render_targets_framebuffer_can_be_kept(gl, interop):
    with interop.create_render_target(2, 1, "r8") as target:
        framebuffer = gl.detect_framebuffer(target.framebuffer())
        for value in (10, 20, 30):
            framebuffer.clear(value / 255)
            assert list(target.color.read().tobytes()) == [value] * 2
    with pytest.raises(cgl.UsageError, match="closed"):
        target.color.read()


def test_only_an_image_has_levels(gl, interop):
    capture = interop.create_capture(gl.simple_framebuffer((4, 4)))
    for picture in (capture, interop.create_render_target(4, 4).color):
        with pytest.raises(cgl.UsageError, match="no mip levels"):
            picture.read(level=1, region=(0, 0, 4, 4))


def test_distances_are_floats_whatever_holds_the_depth(gl, interop):
    scene = gl.simple_framebuffer((2, 2))
    scene.clear(depth=window_depth(1.41))
    depth = interop.create_capture(scene, attachment="depth", format="r16")
    metres = depth.read(projection=cgl.Projection(NEAR, FAR))
    assert metres.dtype == "float32" and np.allclose(metres, 1.41, rtol=1e-3)
