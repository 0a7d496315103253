"""`cuda_gl_interop.mujoco.Renderer`, against `mujoco.Renderer`."""

import functools
import inspect
import itertools
import os
import sys

# MuJoCo reads this when it is imported.
os.environ.setdefault("MUJOCO_GL", "glfw" if sys.platform == "win32" else "egl")

import cuda_gl_interop as cgl
import cuda_gl_interop.mujoco
import mujoco
import numpy as np
import pytest
from cuda_gl_interop.mujoco import Renderer
from libraries import Interface, run

PARTS = ("color", "depth", "segmentation")
HEIGHT, WIDTH = 37, 53
WORLD = """
<mujoco>
  <visual>
    <global offwidth="64" offheight="48"/><quality shadowsize="256" {quality}/><map {clip}/>
  </visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1=".3 .5 .9" rgb2="0 0 0" width="16" height="16"/>
    <texture name="tiles" type="2d" builtin="checker" rgb1=".2 .3 .4" rgb2=".8 .8 .8"
             width="16" height="16"/>
    <material name="floor" texture="tiles" texrepeat="4 4" reflectance=".2"/>
  </asset>
  <worldbody>
    <light pos="1 -1 3" dir="-1 1 -3"/>
    <camera name="eye" pos="0 -3 1.2" xyaxes="1 0 0  0 1 5"/>
    <camera name="plan" pos="0 -3 2" xyaxes="1 0 0  0 1 2" projection="orthographic" fovy="4"/>
    <geom type="plane" size="2 2 .1" material="floor"/>
    <site pos="0 -1 .2" size=".15" rgba="0 1 0 .5"/>
    {more}
    <body pos="-.5 0 1.2"><freejoint/><geom size=".3" rgba="1 .2 .1 1"/></body>
    <body pos=".5 0 1" euler="30 20 0">
      <freejoint/><geom type="box" size=".2 .3 .2" rgba=".1 .4 1 1"/>
    </body>
  </worldbody>
</mujoco>"""


@functools.cache
def world(quality="", clip="", more=""):
    return mujoco.MjModel.from_xml_string(WORLD.format(quality=quality, clip=clip, more=more))


def states(model, count):
    datas = [mujoco.MjData(model) for _ in range(count)]
    for index, data in enumerate(datas):
        mujoco.mj_step(model, data, nstep=1 + 90 * index)
    return datas


def render(renderer, part, **options):
    renderer.disable_depth_rendering()
    renderer.disable_segmentation_rendering()
    if part != "color":
        getattr(renderer, f"enable_{part}_rendering")()
    return renderer.render(**options)


@functools.cache
def usual_renderer(model):
    """It is kept, since a GPU takes long to make a GL context."""
    return mujoco.Renderer(model, HEIGHT, WIDTH)


@pytest.fixture(scope="module", autouse=True)
def close_usual_renderers():
    yield
    usual_renderer.cache_clear()


def expected(model, datas, camera, part, option=None):
    theirs = usual_renderer(model)
    pictures = []
    for data in datas:
        theirs.update_scene(data, camera, option)
        pictures.append(render(theirs, part))
    assert len(np.unique(pictures)) > 3, "the scene is not in the picture"
    return np.stack(pictures)


def assert_same(ours, theirs):
    ours = np.asarray(ours)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    np.testing.assert_allclose(ours, theirs, rtol=1e-3 if theirs.dtype.kind == "f" else 0)


@pytest.fixture(params=["shared", "mapped", "host-copy"])
def each_route(request, monkeypatch):
    forced = functools.partial(cgl.Interop, route=request.param)
    monkeypatch.setattr(cuda_gl_interop.mujoco, "Interop", forced)


def test_each_mode_gives_what_mujoco_gives(each_route):
    model = world()
    datas = states(model, 2)
    tensors = {}
    with Renderer(model, HEIGHT, WIDTH) as renderer:
        flags = renderer.scene.flags.copy()
        for part, camera, index in itertools.product(PARTS, ["eye", "plan", -1], range(2)):
            renderer.update_scene(datas[index], camera)
            tensors[part, camera, index] = render(renderer, part)
        assert (renderer.scene.flags == flags).all()
    for (part, camera, index), ours in tensors.items():
        assert isinstance(ours, cgl.Tensor)
        assert_same(ours, expected(model, [datas[index]], camera, part)[0])


def test_batches_of_changing_size_give_what_mujoco_gives(each_route):
    camera = "eye"
    model = world()
    datas = states(model, 5)
    theirs = {part: expected(model, datas, camera, part) for part in PARTS}
    with Renderer(model, HEIGHT, WIDTH) as renderer:
        renderer.enable_depth_rendering()
        for chosen in (slice(0, 3), slice(2, 5), slice(4, 5), slice(0, 5)):
            batch = renderer.render_batch(datas[chosen], camera, parts=PARTS)
            assert tuple(batch) == PARTS
            for part in PARTS:
                assert_same(batch[part], theirs[part][chosen])
        assert list(renderer.render_batch(datas, camera)) == ["color"]
        assert_same(renderer.render(), theirs["depth"][-1])


def test_a_batch_takes_each_kind_of_camera():
    model = world()
    datas = states(model, 2)
    tracking = mujoco.MjvCamera()
    tracking.type = mujoco.mjtCamera.mjCAMERA_TRACKING
    tracking.trackbodyid = 1
    with Renderer(model, HEIGHT, WIDTH) as renderer:
        for camera in ("plan", 0, np.int64(1), -1, tracking):
            batch = renderer.render_batch(datas, camera, parts=PARTS)
            for part in PARTS:
                assert_same(batch[part], expected(model, datas, camera, part))


# They touch nothing. Where geoms meet, a GPU can blend their ids, which `mujoco.Renderer` refuses.
SPECKS = "".join(
    f'<geom size=".06" pos="{it % 20 * 0.15 - 1.5} 1.8 {it // 20 * 0.15 + 0.2}"/>'
    for it in range(300)
)


@pytest.mark.parametrize(
    "changes",
    [{"quality": 'offsamples="0"'}, {"clip": 'znear=".001" zfar="900"'}, {"more": SPECKS}],
    ids=["no multisampling", "a far plane that float32 moves", "ids past one byte"],
)
def test_other_models_and_options_match_too(changes):
    model = world(**changes)
    datas, option = states(model, 4), mujoco.MjvOption()
    # Contacts come and go, so each state numbers its geoms differently.
    option.flags[mujoco.mjtVisFlag.mjVIS_CONTACTPOINT] = True
    option.sitegroup[:] = False
    with Renderer(model, HEIGHT, WIDTH) as renderer:
        batch = renderer.render_batch(datas, "eye", option, parts=PARTS)
    for part in PARTS:
        assert_same(batch[part], expected(model, datas, "eye", part, option))


@pytest.mark.simulated
@pytest.mark.parametrize("part", PARTS)
def test_out_is_filled_and_cast(part):
    model = world()
    datas = states(model, 1)
    theirs = expected(model, datas, "eye", part)[0]
    with Renderer(model, HEIGHT, WIDTH) as renderer:
        renderer.update_scene(datas[0], "eye")
        out = np.zeros(theirs.shape, "float64")
        assert render(renderer, part, out=out) is out
        assert_same(out, theirs.astype("float64"))
        with pytest.raises(ValueError, match="Expected `out.shape"):
            renderer.render(out=out[1:])


@pytest.mark.simulated
@pytest.mark.parametrize(
    ("part", "dtype"),
    [
        *[("color", it) for it in ("uint8", "int32", "float16", "float32")],
        *[("depth", it) for it in ("float32", "float64")],
        *[("segmentation", it) for it in ("int32", "int64", "float32")],
    ],
)
def test_out_on_the_gpu_is_filled_and_cast(driver, part, dtype):
    model = world()
    datas = states(model, 1)
    theirs = expected(model, datas, "eye", part)[0]
    theirs = theirs.astype(dtype)
    address = driver.allocate(theirs.nbytes)
    out = Interface(address, theirs.shape, theirs.dtype.str)
    out.shape, out.dtype = theirs.shape, theirs.dtype
    with Renderer(model, HEIGHT, WIDTH) as renderer:
        renderer.update_scene(datas[0], "eye")
        assert render(renderer, part, out=out) is out
    assert_same(
        driver.download(address, theirs.nbytes).view(theirs.dtype).reshape(out.shape), theirs
    )


@pytest.mark.simulated
def test_a_closed_renderer_keeps_nothing(driver):
    model = world()
    datas = states(model, 2)
    closed, counts = [], []
    for _ in range(3):
        with Renderer(model, HEIGHT, WIDTH) as renderer:
            renderer.render_batch(datas, parts=PARTS)
        closed.append(renderer)
        cgl.empty_cache()
        counts.append(driver.library.testdriver_live_objects())
    assert counts[1] == counts[2]


def test_two_renderers_and_one_of_mujoco_take_turns():
    model = world()
    datas = states(model, 2)
    with Renderer(model, HEIGHT, WIDTH) as first, Renderer(model, HEIGHT, WIDTH) as second:
        for part in PARTS:
            for renderer, data in zip((first, second), datas, strict=True):
                theirs = expected(model, [data], "eye", part)
                assert_same(renderer.render_batch([data], "eye", parts=part)[part], theirs)


def test_the_constructor_and_the_errors_are_those_of_mujoco():
    def defaults(kind):
        return [(it.name, it.default) for it in inspect.signature(kind).parameters.values()]

    assert defaults(Renderer) == defaults(mujoco.Renderer)
    model = world()
    datas = states(model, 1)
    with pytest.raises(ValueError, match="framebuffer width"):
        Renderer(model, HEIGHT, 65)
    with Renderer(model, HEIGHT, WIDTH) as renderer:
        with pytest.raises(ValueError, match="does not exist"):
            renderer.render_batch(datas, "nose")
        with pytest.raises(cgl.UsageError, match="segmentation"):
            renderer.render_batch(datas, parts=["color", "normals"])
        with pytest.raises(cgl.UsageError, match="empty"):
            renderer.render_batch([])
        assert_same(renderer.render_batch(datas)["color"], expected(model, datas, -1, "color"))
    renderer.close()
    for call in (renderer.render, lambda: renderer.render_batch(datas)):
        with pytest.raises(RuntimeError, match="after close"):
            call()


@pytest.mark.linux
@pytest.mark.parametrize("backend", ["egl", pytest.param("glfw", marks=pytest.mark.display)])
def test_mujoco_is_optional_and_a_renderer_that_is_left_open_ends_quietly(backend):
    code = """
        assert "mujoco" not in sys.modules
        import mujoco
        from cuda_gl_interop.mujoco import Renderer
        model = mujoco.MjModel.from_xml_string(sys.argv[1])
        data = mujoco.MjData(model)
        mujoco.mj_forward(model, data)
        for _ in range(2):
            renderer = Renderer(model, 8, 8)
            batch = renderer.render_batch([data], parts=("color", "depth", "segmentation"))
        print(np.asarray(batch["segmentation"])[..., 1].max() > 0)
    """
    environment = {name: it for name, it in os.environ.items() if name != "PYOPENGL_PLATFORM"}
    xml = WORLD.format(quality="", clip="", more="")
    done = run(code, xml, env=environment | {"MUJOCO_GL": backend})
    assert (done.returncode, done.stdout, done.stderr) == (0, "True\n", "")


def test_out_is_channels_last_at_any_size_and_a_batch_is_a_collection():
    data = states(world(), 1)[0]
    with Renderer(world(), 3, 3) as renderer:
        renderer.update_scene(data, "eye")
        out = renderer.render()
        expected = np.asarray(out)
        assert np.array_equal(renderer.render(out=out), expected)
        with pytest.raises(cgl.UsageError, match="give a list"):
            renderer.render_batch(iter([data]))
