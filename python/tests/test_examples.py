"""The examples, which check their own results."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import cuda_gl_interop as cgl
import numpy as np
import pytest
from libraries import on_devices, wait_for, without_display

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
PATIENCE = 120


def example(name, *arguments):
    return [sys.executable, EXAMPLES / f"{name}.py", *arguments]


def robot(name, *arguments):
    return [Path(os.environ["INTEROP_EXAMPLES"]) / "robot", "--name", name, *arguments]


@contextmanager
def started(command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def output(process, status=0):
    said, _ = process.communicate(timeout=PATIENCE)
    assert process.returncode == status, said
    return said


def output_of(command, **options):
    with started(command, **options) as process:
        return output(process)


@pytest.fixture
def name():
    return f"pytest-examples-{os.getpid()}"


@on_devices
def test_a_network_learns_its_picture(device, tmp_path):
    options = ["--device", device, "--out", tmp_path / "a.png", "--size", "48", "--steps", "200"]
    # With a display, the window would stay open after the test.
    assert "explains" in output_of(example("train_and_show", *options), env=without_display())
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@on_devices
@pytest.mark.display
@pytest.mark.parametrize(
    "window",
    [
        "moderngl_window",
        pytest.param("pyglet_window", marks=pytest.mark.needs("pyglet")),
        pytest.param("qt_widget", marks=pytest.mark.needs("PyQt6")),
        pytest.param("vispy_image", marks=pytest.mark.needs("vispy", "PyQt6")),
    ],
)
def test_each_toolkit_draws_the_tensor(window, device):
    assert "within" in output_of(example(window, "--frames", "10", "--device", device))


@on_devices
def test_mujocos_tensors_match_its_renderer(device):
    command = example("mujoco_tensors", "--frames", "2", "--device", device)
    assert "2 frames match" in output_of(command)


@pytest.mark.gpu
@pytest.mark.parametrize("first", ["robot", "policy"])
def test_the_policy_steers_the_robot_whichever_starts_first(name, first):
    commands = [robot(name), example("policy", "--name", name)]
    if first == "policy":
        commands.reverse()
    with started(commands[0]) as early:
        wait_for(lambda: {f"{name}-camera", f"{name}-actions"} & set(cgl.names()))
        said = output_of(commands[1]) + output(early)
    assert "reached the red ball" in said and "answered" in said


def seek_red(color, metres):
    """The policy of policy.py, in NumPy."""
    is_red = (color[..., 0] > 128) & (color[..., 1] < 64)
    if not is_red.any():
        return 0.3, 0
    leftness = np.linspace(1, -1, color.shape[1])[is_red.nonzero()[1]]
    return 0.5 * leftness.mean(), 0.5 * (metres[is_red].min() - 0.5)


def steer(camera, actions, policy):
    """Answers the robot until it ends, and returns its last depth in metres."""
    with pytest.raises(cgl.Disconnected):
        while True:
            frame = camera.recv(PATIENCE)
            metres = np.asarray(frame["depth"]) * json.loads(frame.metadata)["far"]
            action = np.array(policy(np.asarray(frame["color"]), metres), "float32")
            actions.publish({"action": action}, frame.metadata, timeout=PATIENCE)
    return metres


def policy_ends(name):
    return cgl.Import(f"{name}-camera"), cgl.Export(f"{name}-actions", serving_thread=True)


@pytest.mark.parametrize("route", ["shared", "mapped", "host-copy"])
def test_a_numpy_policy_steers_a_robot_that_started_first(name, route):
    with started(robot(name, "--route", route)) as process:
        wait_for(lambda: f"{name}-camera" in cgl.names())
        camera, actions = policy_ends(name)
        with camera, actions:
            metres = steer(camera, actions, seek_red)
        assert "reached the red ball" in output(process)
    sky, ball, floor = metres[0, 0], metres[60, 80], metres[-1, 0]
    assert sky == 20 and 0.7 <= ball < 1 and floor == pytest.approx(0.84, abs=0.01)


def test_a_robot_that_starts_second_and_is_never_moved_says_so(name):
    camera, actions = policy_ends(name)
    command = robot(name, "--steps", "3")
    with camera, actions, started(command, stderr=subprocess.STDOUT) as process:
        steer(camera, actions, lambda color, metres: (0, 0))
        assert "did not reach the red ball in 3 steps" in output(process, status=1)
