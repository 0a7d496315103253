"""The windows that `show` opens."""

import contextlib
import os
import signal
import subprocess
import sys
import uuid

import cuda_gl_interop as cgl
import numpy as np
import pytest
from libraries import program, run, wait_for, without_display

PATIENCE = 120

pytestmark = pytest.mark.linux


def xdotool(*arguments):
    done = subprocess.run(["xdotool", *arguments], capture_output=True, text=True, timeout=PATIENCE)
    return done.stdout


def windows(title):
    return xdotool("search", "--name", title).split()


def kill(window):
    with contextlib.suppress(ValueError, ProcessLookupError):  # It has gone by itself.
        os.kill(int(xdotool("getwindowpid", window)), signal.SIGKILL)


@pytest.fixture
def name():
    """Each window with this in its title is closed afterwards."""
    name = f"pytest{uuid.uuid4().hex[:8]}"
    yield name
    for window in windows(name):
        kill(window)


@contextlib.contextmanager
def running(code, *arguments):
    """The program can wait for the end of the block with `input()`. It must end well."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*program(code), *arguments], text=True, **pipes) as process:
        try:
            yield
            assert (process.communicate("\n", PATIENCE)[0], process.returncode) == ("", 0)
        finally:
            process.kill()


@pytest.mark.display
@pytest.mark.program("xdotool")
def test_show_opens_one_window_and_the_caller_outlives_it(name):
    code = """
        import itertools, select
        for step in itertools.count():
            cgl.show(np.full((4, 6), step, "float32"), sys.argv[1])
            if select.select([sys.stdin], [], [], 0.01)[0]:
                break
    """

    def take_frames(count):
        with cgl.Import(name) as frames:
            steps = [np.asarray(frames.recv(PATIENCE)["data"])[0, 0] for _ in range(count)]
        assert steps == sorted(set(steps))

    with running(code, name):
        # The title has the shape once the viewer has a frame.
        wait_for(lambda: windows(rf"^{name} .*f32 \[4, 6\]"))
        take_frames(50)
        (window,) = windows(name)
        kill(window)
        wait_for(lambda: not windows(name))
        take_frames(100)
        assert not windows(name)


@pytest.mark.display
@pytest.mark.program("xdotool")
@pytest.mark.parametrize("given", ["None", "'-x/' + sys.argv[1]"])
def test_a_script_that_ends_at_once_is_shown_and_its_next_run_takes_over(name, given, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    for module in ("inspect", "argparse", "cuda_gl_interop"):
        (work / f"{module}.py").write_text("open('ran', 'w')")
    script = tmp_path / "train.py"
    script.write_text(
        "import sys, numpy as np, cuda_gl_interop as cgl\n"
        f"cgl.show({{sys.argv[1]: np.zeros((2, 2)), 'run': int(sys.argv[2])}}, {given})"
    )
    seen = []
    for number in "12":
        command = [sys.executable, script, name, number]
        done = subprocess.run(command, cwd=work, capture_output=True, timeout=PATIENCE)
        assert (done.returncode, done.stderr) == (0, b"")
        wait_for(lambda: windows(f"run {number} .*{name}"))  # noqa: B023
        seen.append(windows(name))
    assert seen[0] == seen[1] and len(seen[0]) == 1
    assert len(os.listdir(work)) == 3


@pytest.mark.display
@pytest.mark.program("xdotool")
def test_a_script_that_saves_and_ends_at_once_is_shown(name, tmp_path):
    code = """
        shown = cgl.show(np.zeros((500, 700), "uint8"), sys.argv[1])
        shown.save(sys.argv[2])
    """
    done = run(code, name, tmp_path / "a.png")
    assert (done.returncode, done.stderr) == (0, "")
    wait_for(lambda: windows(rf"^{name} .*u8 \[500, 700\]"))


@pytest.mark.display
@pytest.mark.program("xdotool")
def test_each_process_that_shows_a_name_has_a_window_and_closes_only_that(name):
    code = """
        shown = cgl.show({"rank": int(sys.argv[2]), "x": np.zeros((2, 2))}, sys.argv[1])
        input()
        shown.close()
    """
    with running(code, name, "0"):
        with running(code, name, "1"):
            first = wait_for(lambda: windows(f"{name}.*rank 0"))
            assert wait_for(lambda: windows(f"{name}.*rank 1")) != first
        wait_for(lambda: windows(name) == first)
    wait_for(lambda: not windows(name))


@pytest.mark.display
@pytest.mark.program("xdotool")
@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_a_child_of_multiprocessing_that_ends_at_once_is_shown(name, method):
    code = """
        import multiprocessing
        tensors = {"x": np.zeros((5, 7), "uint8")}
        context = multiprocessing.get_context(sys.argv[2])
        child = context.Process(target=cgl.show, args=(tensors, sys.argv[1]))
        child.start()
        child.join()
        sys.exit(child.exitcode)
    """
    done = run(code, name, method)
    assert (done.returncode, done.stderr) == (0, "")
    wait_for(lambda: windows(rf"^{name} .*u8 \[5, 7\]"))


@pytest.mark.simulated
@pytest.mark.parametrize("steps", [1, 200])
def test_a_viewer_that_cannot_start_says_why_once(steps):
    code = """
        import time
        for step in range(int(sys.argv[1])):
            cgl.show(np.zeros((2, 2)), f"{os.getpid()}-{step % 10}")
            time.sleep(0.01)
    """
    environment = without_display() | {"DISPLAY": ":9999", "PYTHONWARNINGS": "ignore"}
    done = run(code, str(steps), env=environment)
    assert done.returncode == 0
    assert done.stderr.count("cannot use the X server at DISPLAY") == 1, done.stderr
    assert done.stderr.count("only 8 names get a window") == (steps > 8)
    assert done.stderr.count("\n") == 1 + (steps > 8), done.stderr
