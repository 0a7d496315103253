"""`show` with no display: its pictures, its names, and that it never ends or holds up a program."""

import base64
import io
import os
import subprocess
import sys
import threading
import uuid

import cuda_gl_interop as cgl
import numpy as np
import pytest
from cuda_gl_interop._show import COLORMAPS
from libraries import Interface, random, run, without_display
from PIL import Image

pytestmark = pytest.mark.filterwarnings("ignore:there is no display")


@pytest.fixture
def name(monkeypatch):
    for variable in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(variable, raising=False)
    if sys.platform == "win32":
        monkeypatch.setattr("cuda_gl_interop._show.has_display", lambda: False)
    name = f"pytest-{uuid.uuid4().hex[:8]}"
    yield name
    cgl.show(np.zeros(1), name).close()


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)))


def picture(shown):
    return pixels(shown._repr_png_())


def view(*arguments, **options):
    command = [sys.executable, "-m", "cuda_gl_interop", "view", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def alone(code, *arguments, **options):
    """Runs `code` with no display and no warnings, and gives its output and its errors."""
    environment = without_display() | {"PYTHONWARNINGS": "ignore"}
    done = run(code, *arguments, env=environment, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr


def test_each_librarys_tensor_is_drawn(name, library):
    image = random((300, 400, 3))
    shown = cgl.show(library.tensor(image, (2, 0, 1)), name)
    np.testing.assert_array_equal(picture(shown), image)


def test_a_plane_is_saved_by_its_key_under_a_name_that_is_no_unicode(name, tmp_path):
    images = {key: random((300, 400, 3), seed=seed) for seed, key in enumerate((7, "layer." * 20))}
    with cgl.show(images, name + "\udcff") as shown:
        for key, image in images.items():
            shown.save(tmp_path / "a.png", key)
            np.testing.assert_array_equal(pixels((tmp_path / "a.png").read_bytes()), image)


def test_the_handle_and_the_program_save_the_same_picture(name, tmp_path):
    image = random((300, 400, 3))
    cgl.show(np.zeros((2, 2)), name)
    shown = cgl.show(image, name)
    shown.save(tmp_path / "a.png")
    assert view(name, "--out", tmp_path / "b.png").returncode == 0
    saved = [(tmp_path / file).read_bytes() for file in ("a.png", "b.png")]
    assert saved == [shown._repr_png_()] * 2
    np.testing.assert_array_equal(picture(shown), image)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int16", "int64", "uint8"])
def test_a_colour_picture_looks_the_same_in_each_type_even_with_a_stray_value(name, dtype):
    image = random((3, 260, 260)) * 2
    tensor = (image / 255 if "float" in dtype else image).astype(dtype)
    image[1, 7, 9] = 255
    tensor[1, 7, 9] = 255 if dtype == "uint8" else 30000
    np.testing.assert_array_equal(picture(cgl.show(tensor, name)), image.transpose(1, 2, 0))


def test_every_row_of_a_large_mask_is_drawn(name):
    mask = np.zeros((4096, 4096), bool)
    mask[7::103] = True
    column = picture(cgl.show(mask, name, colormap="gray"))[:, 100, 0]
    assert list(np.flatnonzero(column > 80)) == list(np.flatnonzero(mask[:, 0]) // 2)
    assert np.count_nonzero(column) == 40


def test_the_range_and_the_colormap_override_the_defaults_for_one_call(name):
    ramp = np.float32([[0, 1], [2, 3]])

    def corners(**options):
        return picture(cgl.show(ramp, name, **options))[::511, ::511].reshape(4, 3).tolist()

    assert corners(colormap="gray", range=(-1, 4)) == [[it] * 3 for it in (51, 102, 153, 204)]
    assert corners(colormap="gray", range=(3, 0)) == [[it] * 3 for it in (255, 170, 85, 0)]
    assert len({str(corners(colormap=it)) for it in COLORMAPS}) == len(COLORMAPS)
    assert corners() == corners(colormap="viridis", range=(0, 3))


@pytest.mark.parametrize("bad", [{"layout": "whc"}, {"colormap": "red"}, {"range": 1}])
def test_a_malformed_option_is_refused_at_once(name, bad):
    with pytest.raises(cgl.UsageError, match=next(iter(bad))):
        cgl.show(np.zeros(2), name, **bad)
    assert name not in cgl.names()


def test_a_dict_is_drawn_side_by_side_and_its_numbers_are_text(name, tmp_path):
    left, right = random((300, 280, 3)), random((300, 260, 3), seed=1)
    long_key = "encoder." * 20
    tensors = {"loss": 0.123456, "train/left": left, "lr": np.ones(()), long_key: right, 7: "warm"}
    shown = cgl.show(tensors, name)
    sheet = picture(shown)
    np.testing.assert_array_equal(sheet[:, :280], left)
    np.testing.assert_array_equal(sheet[:, 288:], right)
    assert repr(shown) == f"Shown({name!r}, loss 0.12346, 7 warm)"
    shown.save(tmp_path / "left.png", "train/left")
    np.testing.assert_array_equal(pixels((tmp_path / "left.png").read_bytes()), left)
    with pytest.raises(cgl.Error, match="no plane"):
        shown.save(tmp_path / "other.png", "other")
    assert os.listdir(tmp_path) == ["left.png"]


def test_closing_ends_the_export_and_the_name_can_be_shown_again(name, tmp_path):
    with cgl.show(np.zeros((1, 1, 3)), name) as shown:
        assert name in cgl.names()
    shown.close()
    assert name not in cgl.names() and shown._repr_png_() is None
    with pytest.raises(cgl.UsageError, match="closed"):
        shown.save(tmp_path / "a.png")
    assert (picture(cgl.show(np.ones((1, 1, 3)), name)) == 255).all()


@pytest.mark.simulated
@pytest.mark.parametrize("text", ["train/pred", "-x", "vue d'été", "./x", "/x", "a\nb", "é" * 200])
@pytest.mark.linux
def test_a_name_is_text_and_the_advice_works_as_it_is_printed(name, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.warns(RuntimeWarning) as said:
        shown = cgl.show(random((4, 4)), text + name)
    with shown:
        assert shown.name == text + name and said[0].filename == __file__
        command = str(said[0].message).split("`")[3]
        command = command.replace("cuda-gl-view", f"{sys.executable} -m cuda_gl_interop view")
        subprocess.run(command, shell=True, check=True, timeout=120)
        assert os.listdir(tmp_path) == ["FILE.png"]
        assert (tmp_path / "FILE.png").read_bytes() == shown._repr_png_()


def test_a_second_process_with_the_same_name_gets_its_own_picture(name):
    first = cgl.show(np.zeros((1, 1, 3)), name)
    code = """
        shown = cgl.show(np.ones((1, 1, 3)), sys.argv[1])
        print(shown.name, shown._repr_png_().hex())
    """
    second, png = alone(code, name)[0].split()
    assert second == f"{name}-2" and (pixels(bytes.fromhex(png)) == 255).all()
    assert (picture(first) == 0).all()


@pytest.mark.simulated
@pytest.mark.linux
def test_it_says_once_how_to_attach_and_a_late_reader_gets_the_last_frame():
    code = """
        for step in range(50):
            cgl.show(np.full((3, 2, 2), step, "uint8"), layout="chw")
        name = f"show-{os.getpid()}"
        frames = cgl.Import(name)
        while np.asarray((frame := frames.recv(60))["data"]).max() < 49:
            pass
        print(name, frame.metadata.decode())
    """
    for filters in ("default", "error::RuntimeWarning"):
        done = run(code, env=without_display() | {"PYTHONWARNINGS": filters})
        name, metadata = done.stdout.split()
        assert metadata == "axes=chw" and done.stderr.count(f"`cuda-gl-view {name}`") == 1


@pytest.mark.simulated
def test_what_cannot_be_shown_is_said_once_and_the_rest_is_shown():
    code = """
        good = np.ones((1, 1, 3))
        for _ in range(3):
            for bad in (np.zeros((0, 3, 8, 8)), None, np.zeros(2, complex), 1.5, {}):
                cgl.show(bad)
            shown = cgl.show({"a": np.zeros((0, 2)), "b": None, "c": good}, range=(1, 1))
            cgl.show({key: good for key in range(17)}, "many")
        print(shown._repr_png_().hex())
    """
    png, said = alone(code)
    assert (pixels(bytes.fromhex(png)) == 255).all()
    reasons = ["'data' is left out", "NoneType", "complex", "only numbers", "range", "'a'", "'b'"]
    for reason, line in zip([*reasons, "first 16"], said.splitlines(), strict=True):
        assert line.startswith("cgl.show: ") and reason in line


@pytest.mark.simulated
def test_a_failure_of_the_driver_is_said_and_the_next_picture_is_shown():
    code = """
        import ctypes
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so")
        cgl.show(np.zeros((1, 1, 3)))
        driver.testdriver_set(b"memory", ctypes.c_int64(1 << 25))
        shown = cgl.show(np.zeros((4096, 4096), "float32"))
        try:
            shown.save("never.png")
        except cgl.Error as error:
            print("has no picture" in str(error))
        print(cgl.show(np.ones((1, 1, 3)))._repr_png_().hex())
    """
    output, said = alone(code)
    is_refused, png = output.split()
    assert is_refused == "True" and (pixels(bytes.fromhex(png)) == 255).all()
    assert said.count("\n") == 1 and "memory" in said.lower()


@pytest.mark.simulated
@pytest.mark.linux
def test_a_new_name_at_each_step_uses_up_nothing():
    code = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        for step in range(300):
            cgl.show(np.zeros((1, 1, 3)), f"{os.getpid()} kept")
            shown = cgl.show(np.full((1, 1, 3), step / 299), f"{os.getpid()} step {step}")
        print(shown._repr_png_().hex(), f"{os.getpid()} kept" in cgl.names())
    """
    output, said = alone(code)
    png, is_kept = output.split()
    assert (pixels(bytes.fromhex(png)) == 255).all() and (is_kept, said) == ("True", "")


@pytest.mark.simulated
@pytest.mark.parametrize("is_own_stream", [True, False])
def test_beside_a_kernel_that_has_not_ended_it_never_waits_and_ends_on_the_last_step(
    name, driver, is_own_stream
):
    def show(step, side, stream):
        address = memory + step * 4096
        driver.fill(address, step, 4096, stream)
        return cgl.show(
            Interface(address, (side, side, 3), stream=stream), name, stream=stream.value
        )

    memory = driver.allocate(101 * 4096)
    busy = driver.new_stream()
    stream = busy if is_own_stream else driver.new_stream()
    blocked = driver.library.testdriver_blocked_calls()
    callbacks = driver.count("cuStreamAddCallback")
    driver.library.testdriver_hold(busy)
    # A call that does wait fails the test, and must not hang it.
    timer = threading.Timer(30, driver.library.testdriver_release)
    timer.start()
    try:
        for step in range(1, 101):
            shown = show(step, 1 + step // 4, stream)
        assert driver.library.testdriver_blocked_calls() == blocked
        if is_own_stream:
            # None of these has run, and NVIDIA's driver makes the caller wait at some 56.
            assert driver.count("cuStreamAddCallback") - callbacks < 28
    finally:
        timer.cancel()
        driver.library.testdriver_release()
    assert (picture(shown) == 100).all()


@pytest.mark.gpu
@pytest.mark.parametrize("is_own_stream", [True, False])
def test_pytorch_is_not_held_up_by_a_long_kernel_and_ends_on_the_last_step(name, is_own_stream):
    import torch

    steps = [torch.full((3, 8 * it, 8 * it), it, device="cuda").byte() for it in range(1, 101)]
    cgl.show(steps[0], name)
    busy = torch.cuda.current_stream() if is_own_stream else torch.cuda.Stream()
    with torch.cuda.stream(busy):
        torch.cuda._sleep(4_000_000_000)
    for step, tensor in enumerate(steps, 1):
        shown = cgl.show(tensor, name)
        assert not busy.query(), f"call {step} of show has waited for the kernel"
    assert (picture(shown) == 100).all()
    busy.synchronize()


@pytest.mark.simulated
@pytest.mark.needs("torch")
def test_inside_torch_compile_it_breaks_the_graph():
    code = """
        import torch
        @torch.compile(backend="eager")
        def step(x):
            cgl.show(x / 2, colormap="gray", range=(0, 1))
            return x + 1
        print(step(step(torch.ones(2, 2))).sum().item(), cgl.show({})._repr_png_().hex())
    """
    total, png = alone(code)[0].split()
    assert total == "12.0" and (pixels(bytes.fromhex(png)) == 255).all()


@pytest.mark.needs("ipykernel", "jupyter_client")
def test_a_notebook_displays_each_picture_once():
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel(startup_timeout=120, env=without_display())

    def greys(cell):
        """The grey of each picture that the cell displays. It must print nothing."""
        outputs = []
        reply = client.execute_interactive(cell, timeout=120, output_hook=outputs.append)
        assert reply["content"]["status"] == "ok", reply["content"]
        assert not [it["content"] for it in outputs if it["msg_type"] == "stream"]
        shown = [it["content"]["data"] for it in outputs if "data" in it["content"]]
        return [int(pixels(base64.b64decode(it["image/png"])).max()) for it in shown]

    try:
        start = "import numpy as np, cuda_gl_interop as cgl\n"
        assert greys(start + "grey = lambda it: np.full((2, 2, 3), it, 'uint8')") == []
        assert greys("cgl.show(grey(50))") == [50]
        assert greys("for it in range(100): shown = cgl.show(grey(it))") == [99]
        assert greys("pass") == []
        assert greys("shown") == [99]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
