import os
import select
import subprocess
import sys
import threading
import time
from pathlib import Path

import cuda_gl_interop as cgl
import numpy as np
import pytest
from libraries import program, random, run


def pair(place, **options):
    return cgl.Export(place, **options), cgl.Import(place)


@pytest.mark.parametrize("copy", [True, False])
def test_named_tensors_and_metadata_arrive_together(place, library, copy):
    export, frames = pair(place)
    planes = {"color": random((4, 6, 3)), "depth": random((4, 6), "float16"), "n": np.int32([7])}
    before = time.perf_counter()
    assert export.publish({name: library.tensor(it) for name, it in planes.items()}, b"pose") == 1
    frame = frames.recv(10, copy=copy)
    assert (list(frame), frame.metadata, frame.sequence) == (list(planes), b"pose", 1)
    assert before <= frame.time <= time.perf_counter()
    for name, array in planes.items():
        # Only a copy can be given to a library that knows no read-only memory.
        got = library.to_host(library.take(frame[name])) if copy else np.asarray(frame[name])
        assert got.dtype == array.dtype and np.array_equal(got, array)


def test_the_frame_of_an_export_that_nobody_kept_arrives(place):
    for value in (1, 2):  # The second takes the name from the first.
        cgl.Export(place).publish(np.full(3, value))
    frames = cgl.Import(place)
    assert np.asarray(frames.recv(10)["data"]).tolist() == [2, 2, 2]
    with pytest.raises(cgl.Disconnected):
        frames.recv(10)


def test_an_export_that_outlives_the_packages_modules_ends_quietly(place):
    code = """
        sys.kept = list(sys.modules.values())  # Python then empties them, the newest first.
        os.export = cgl.Export(sys.argv[1])
        os.export.publish(np.ones(3))
    """
    ended = run(code, str(place))
    assert (ended.returncode, ended.stderr) == (0, "")


def test_one_tensor_a_scalar_and_a_mask(place):
    export, frames = pair(place, policy="every")
    export.publish(np.array(2.5))
    export.publish(np.eye(2, dtype=bool), bottom_first=True)
    scalar, mask = frames.recv(10)["data"], frames.recv(10)["data"]
    assert (scalar.shape, np.asarray(scalar)) == ((), 2.5)
    assert (mask.dtype, mask.bottom_first, bytes(mask.tobytes())) == ("bool", True, b"\1\0\0\1")


def test_limits_and_time_outs_are_exceptions(place):
    export, frames = pair(place, policy="every", slots=2)
    one = np.ones(1)
    for tensors, metadata in [
        ({str(it): one for it in range(17)}, b""),
        (one, bytes(4097)),
        ({}, b""),
    ]:
        with pytest.raises(cgl.UsageError):
            export.publish(tensors, metadata)
    with pytest.raises(cgl.UsageError, match=r"\(0, 4\) is empty"):
        export.publish({"picture": one, "boxes": np.zeros((0, 4))})
    with pytest.raises(cgl.Error, match="in use"):
        cgl.Export(place)
    export.publish(one), export.publish(one)
    start = time.perf_counter()
    with pytest.raises(cgl.TimeoutError) as raised:
        export.publish(one, timeout=0.12)
    assert isinstance(raised.value, TimeoutError) and time.perf_counter() - start >= 0.12
    kept = [frames.recv(10, copy=False) for _ in range(2)]
    with pytest.raises(cgl.UsageError, match="limit of 2"):
        frames.recv(10)
    kept.clear()
    assert export.publish(one, timeout=10) == 3


def test_an_import_reads_another_process_to_its_end_and_then_its_successor(place):
    code = """
        with cgl.Export(sys.argv[1], policy="every") as export:
            export.wait_for_readers(1, 60)
            for step in range(20):
                planes = {"a": np.full(step + 1, step), "b": np.float32([step])}
                export.publish(planes, bytes([step]))
    """
    with cgl.Import(place) as frames:
        for _ in range(2):
            with subprocess.Popen([*program(code), place]) as exporter:
                got = [
                    (list(np.asarray(it["a"])), np.asarray(it["b"])[0], it.metadata)
                    for it in frames
                ]
            assert got == [([step] * (step + 1), step, bytes([step])) for step in range(20)]
            assert exporter.returncode == 0


def test_a_rust_exporters_planes_are_read():
    name, programs = f"pytest-{os.getpid()}", os.environ["INTEROP_EXAMPLES"]
    command = [f"{programs}/ipc_render", "--name", name, "--frames", "3", "--planes"]
    with cgl.Import(name) as frames, subprocess.Popen(command) as renderer:
        received = list(frames)
    assert renderer.returncode == 0 and [it.metadata for it in received][-1] == b"step 3"
    words = received[1]["words"]
    assert words.bottom_first and np.array_equal(words, 2 + 7 * np.arange(230400).reshape(360, 640))
    assert list(np.asarray(received[2]["position"])) == [3, 0.5, -2]


def test_a_rust_reader_takes_pythons_frames():
    name, programs = f"pytest-{os.getpid()}", os.environ["INTEROP_EXAMPLES"]
    with subprocess.Popen([f"{programs}/ipc_consume", "--name", name], stdout=-1) as reader:
        with cgl.Export(name, policy="every") as export:
            export.wait_for_readers(1, 60)
            assert name in cgl.names()
            for sequence in range(1, 6):
                export.publish(sequence + 7 * np.arange(600, dtype="uint32").reshape(20, 30))
        assert reader.stdout.read() == b"read 5 frames, with 0 wrong words\n"


@pytest.mark.linux
def test_a_wait_releases_the_gil_and_an_event_loop_can_do_it(place):
    export, frames = pair(place)
    export.wait_for_readers(1, 10)
    timer = threading.Timer(0.02, export.publish, [np.ones(1)])
    timer.start()
    assert frames.recv(10).sequence == 1
    timer.join()
    assert select.select([frames], [], [], 0.01)[0] == []
    export.publish(np.ones(1))
    assert select.select([frames], [], [], 10)[0] == [frames] and frames.recv(0).sequence == 2


@pytest.mark.linux
def test_ctrl_c_ends_a_wait(place):
    code = """
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        frames = cgl.Import(sys.argv[1])
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        frames.recv()
    """
    assert run(code, place).stderr.endswith("KeyboardInterrupt\n")


def test_a_tensor_of_this_package_keeps_its_row_order(interop, place):
    (export, frames), image = pair(place), interop.create_image(2, 2)
    export.publish({"up": image.read(bottom_first=True), "down": image.read()})
    assert [it.bottom_first for it in frames.recv(10).values()] == [True, False]


def test_closing_an_import_ends_another_threads_wait(place):
    frames, errors = cgl.Import(place), []

    def wait():
        with pytest.raises(cgl.UsageError, match="closed") as raised:
            frames.recv(60)
        errors.append(raised.value)

    waiter = threading.Thread(target=wait)
    waiter.start()
    time.sleep(0.02)
    frames.close()
    waiter.join()
    assert len(errors) == 1


def test_a_frame_arrives_with_no_further_call(place):
    export = cgl.Export(place)
    export.publish(np.int32([7]))
    assert cgl.Import(place).recv(30)["data"].item() == 7


def test_frames_before_the_first_recv_arrive(place):
    frames = cgl.Import(place)
    export = cgl.Export(place, policy="every")
    for step in range(3):
        export.publish(np.int32([step]))
    assert [frames.recv(30)["data"].item() for _ in range(3)] == [0, 1, 2]


CHILD = """
import multiprocessing, sys
import numpy as np, cuda_gl_interop as cgl

def publish(place):
    global export  # So that nothing closes it.
    export = cgl.Export(place, policy="every", slots=8)
    export.wait_for_readers(1, 60)
    for step in range(5):
        export.publish(np.full(1 << 20, step))

if __name__ == "__main__":
    child = multiprocessing.get_context(sys.argv[2]).Process(target=publish, args=[sys.argv[1]])
    child.start()
    child.join()
"""


@pytest.mark.parametrize("method", [pytest.param("fork", marks=pytest.mark.linux), "spawn"])
def test_a_child_that_just_returns_delivers_every_frame(place, tmp_path, method):
    (tmp_path / "child.py").write_text(CHILD)
    command = [sys.executable, tmp_path / "child.py", place, method]
    with cgl.Import(place) as frames, subprocess.Popen(command):
        assert [np.asarray(it["data"])[-1] for it in frames] == [0, 1, 2, 3, 4]


def test_an_export_that_never_waits_ends_on_its_last_frame(place):
    export, frames = pair(place, wait=False)
    for step in range(1, 101):
        export.publish(np.full(step, step), timeout=0)
    while (frame := frames.recv(30)).sequence < 100:
        pass
    assert list(np.asarray(frame["data"])) == [100] * 100


def test_a_name_is_text_and_a_path_is_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for start in ("train/pred", "-x", "vue d'été"):
        name = f"{start} {os.getpid()}"
        export, frames = pair(name)
        export.publish(np.ones(1))
        assert frames.recv(30).sequence == 1 and name in cgl.names()
    assert os.listdir() == []
    export = cgl.Export(Path("./x"))
    export.publish(np.ones(1))
    assert cgl.Import("./x").recv(30).sequence == 1 and os.listdir() == ["x"]
    with pytest.raises(cgl.Error, match="missing.x"):
        cgl.Export("./missing/x")


@pytest.mark.simulated
def test_dropping_an_export_behind_a_long_kernel_lets_other_threads_run(place, driver):
    (export, frames), stream = pair(place), driver.new_stream()
    export.publish(np.ones(1), stream=stream.value)  # Its memory is allocated by now.
    frames.recv(10)
    driver.library.testdriver_hold(stream)
    # The kernel ends only if this thread gets the GIL.
    releaser = threading.Timer(0.05, driver.library.testdriver_release)
    releaser.start()
    blocked = driver.library.testdriver_blocked_calls()
    del export
    assert driver.library.testdriver_blocked_calls() > blocked
    releaser.join()
