"""Channels, and the rules that they share with exports."""

import ctypes
import signal
import threading
import time

import cuda_gl_interop as cgl
import numpy as np
import pytest
from libraries import driver_library

STEP = {"data": ((1,), "int32")}


def newest(receiver):
    while (frame := receiver.latest()) is None or not frame.is_new:
        time.sleep(0.001)
    return frame


@pytest.fixture(params=["channel", "export"])
def steps(request, interop, place):
    """A function that publishes a number under "every", and the end that receives it."""
    if request.param == "channel":
        sender, receiver = interop.gl_to_cuda(STEP, policy="every")
        with sender, receiver:
            yield lambda step: sender.publish(0, {"data": np.int32([step])}), receiver
    else:
        with cgl.Export(place, policy="every") as export, cgl.Import(place) as frames:
            yield lambda step: export.publish(np.int32([step])), frames


def test_every_frame_reaches_a_worker_that_sleeps_first(steps):
    publish, receiver = steps
    got = []

    def work():
        time.sleep(0.2)
        got.extend(receiver.recv(30)["data"].item() for _ in range(9))

    worker = threading.Thread(target=work)
    worker.start()
    assert [publish(step) for step in range(9)] == list(range(1, 10))
    worker.join()
    assert got == list(range(9))


@pytest.mark.linux
def test_an_interrupted_recv_loses_no_frame(steps):
    publish, receiver = steps
    is_armed = False
    interruptions = 0

    def interrupt(*_):
        nonlocal is_armed
        if is_armed:
            is_armed = False
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        for step in range(150):
            publish(step)
            frame = None
            try:
                is_armed = True
                signal.setitimer(signal.ITIMER_REAL, 1e-5 * (1 + step % 40))
                frame = receiver.recv(30)
                is_armed = False
            except KeyboardInterrupt:
                interruptions += 1
                frame = receiver.recv(30)
            assert frame["data"].item() == step
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert interruptions > 0


@pytest.mark.simulated
def test_a_recv_that_finds_no_memory_loses_no_frame(steps):
    publish, receiver = steps
    publish(1)
    publish(2)
    cgl.empty_cache()
    fail = driver_library().testdriver_fail
    fail.argtypes = [ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_int]
    fail(b"cuMemAlloc_v2", 0, 100, 2)
    try:
        with pytest.raises(cgl.Error, match="memory is low"):
            receiver.recv(30)
    finally:
        fail(b"", 0, 0, 0)
    assert [receiver.recv(30)["data"].item() for _ in range(2)] == [1, 2]


def test_a_recv_that_may_not_wait_does_not_queue_behind_those_that_do(steps):
    publish, receiver = steps
    got = []
    waiters = [threading.Thread(target=lambda: got.append(receiver.recv(60))) for _ in range(16)]
    for waiter in waiters:
        waiter.start()
    time.sleep(0.1)
    start = time.perf_counter()
    for _ in range(10):
        with pytest.raises(TimeoutError):
            receiver.recv(0)
    # Behind the waiters, each of the ten would take 16 stretches of 50 ms.
    assert time.perf_counter() - start < 4
    for step in range(16):
        publish(step)
    for waiter in waiters:
        waiter.join()
    assert sorted(frame["data"].item() for frame in got) == list(range(16))


def test_a_drag_always_has_a_picture_and_it_keeps_changing(interop):
    sender, receiver = interop.cuda_to_gl(STEP)
    for job in range(20):
        receiver.restart()  # The camera moves again before the worker has finished its sample.
        assert job == 0 or receiver.latest().job == job - 1
        with pytest.raises(cgl.Cancelled):
            sender.publish(np.int32([job]))
        frame = newest(receiver)
        assert (frame.job, frame.read("data")) == (job, np.int32([job]).tobytes())
    receiver.cancel()
    assert receiver.latest() is None and receiver.job == 21


def test_a_worker_sleeps_until_a_restart_and_its_last_picture_stays(interop):
    sender, receiver = interop.cuda_to_gl(STEP)
    with pytest.raises(TimeoutError):
        sender.wait_for_restart(0.01)
    receiver.restart()
    assert sender.wait_for_restart(10) == 1
    sender.publish(np.int32([7]))
    sender.close()
    assert newest(receiver).job == 1 and receiver.is_finished
    assert receiver.latest().read("data") == np.int32([7]).tobytes()


def test_tensors_of_the_old_jobs_planes_are_cancelled_and_not_refused(interop):
    sender, receiver = interop.cuda_to_gl(STEP)
    receiver.set_planes({"data": ((2,), "int32")})
    receiver.restart()
    with pytest.raises(cgl.Cancelled):
        sender.publish(np.int32([1]))
    assert sender.publish(np.int32([1, 2])) == 1


def test_a_refused_frame_waits_for_no_slot(interop):
    sender, _receiver = interop.cuda_to_gl(STEP, policy="every", slots=2)
    sender.publish(np.int32([1]))
    sender.publish(np.int32([2]))
    with pytest.raises(cgl.UsageError, match="float64"):
        sender.publish(np.ones(1), timeout=10)


@pytest.mark.parametrize("origin", ["bottom", "top"])
def test_a_frames_texture_has_the_rows_that_write_stores(gl, interop, origin):
    picture = np.arange(24, dtype="uint8").reshape(2, 3, 4)
    written = gl.texture((3, 2), 4)
    with interop.adopt_image(written, origin=origin) as image:
        image.write(picture, layout="hwc")
    sender, receiver = interop.cuda_to_gl({"data": (picture.shape, "uint8")})
    sender.publish(picture)
    name = newest(receiver).texture("data", origin=origin)
    assert gl.external_texture(name, (3, 2), 4, 0, "f1").read() == written.read()


def test_integer_attachments_keep_their_values(gl, interop):
    ids = gl.texture((2, 2), 1, np.uint16([1, 2, 300, 40000]).tobytes(), dtype="u2")
    scene = gl.framebuffer([ids])
    sender, receiver = interop.gl_to_cuda({"ids": ((2, 2), "uint16")})
    sender.publish(scene, {"ids": 0})
    assert np.asarray(receiver.recv(30)["ids"]).tolist() == [[300, 40000], [1, 2]]
    sender.set_planes({"ids": ((2, 2), "uint8")})
    with pytest.raises(cgl.UsageError, match="cannot hold"):
        sender.publish(scene, {"ids": 0})
