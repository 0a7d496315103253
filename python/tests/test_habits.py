"""Ordinary habits neither touch freed memory, nor break the context, nor change a kept tensor."""

import ctypes
import gc
import importlib
import itertools
import sys
import threading
import time

import cuda_gl_interop as cgl
import numpy as np
import pytest
from libraries import Driver, Wrapped, address_in, run
from test_processes import pair


def on_another_thread(action):
    outcome = []

    def attempt():
        try:
            outcome.append(action())
        except cgl.Error as error:
            outcome.append(error)

    thread = threading.Thread(target=attempt)
    thread.start()
    thread.join()
    return outcome[0]


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["torch", "cupy"])
def test_writing_to_a_received_frame(place, name):
    (export, frames), module = pair(place), importlib.import_module(name)
    other = cgl.Import(place)
    export.publish(np.arange(5, dtype="float32"))
    tensor = module.from_dlpack(frames.recv(10)["data"])
    tensor *= 2
    assert tensor.tolist() == [0, 2, 4, 6, 8]
    assert list(np.asarray(other.recv(10)["data"])) == [0, 1, 2, 3, 4]


def test_keeping_a_tensor_past_its_block_and_its_object(interop, library):
    buffer = interop.create_buffer(4, "int32")
    buffer.write(np.int32([1, 2, 3, 4]))
    with buffer.map() as tensor:
        kept = library.take(tensor)
    del tensor
    for value in range(5):
        buffer.write(np.full(4, value, "int32"))
        assert np.asarray(buffer.read())[0] == value
    buffer.close()
    cgl.empty_cache()
    assert list(library.to_host(kept)) == [1, 2, 3, 4]


def test_keeping_a_thousand_frames(place, library):
    (export, frames), kept = pair(place, policy="every"), []
    for step in range(1000):
        export.publish(np.full(3, step, "int32"))
        tensor = library.take(frames.recv(10)["data"])
        if step % 10:  # The others' memory is used again meanwhile.
            kept.append((step, tensor))
    export.close(), frames.close()
    assert all(list(library.to_host(tensor)) == [step] * 3 for step, tensor in kept)


@pytest.mark.parametrize("is_handle_reused", [False, True])
def test_memory_is_used_again_only_after_the_work_of_a_stream_that_is_gone(
    interop, is_handle_reused
):
    driver, buffer, seen = Driver(), interop.create_buffer(64), ctypes.c_uint64()
    driver.call("cuMemAlloc_v2", ctypes.byref(seen), ctypes.c_size_t(64 * 6))
    lasting, addresses = driver.new_stream(), []
    for step in range(6):
        stream = driver.new_stream() if step == 0 else lasting
        buffer.write(np.full(64, step, "uint8"))
        capsule = buffer.read().__dlpack__(stream=stream.value)
        addresses.append(address_in(capsule))
        places = ctypes.c_uint64(seen.value + 64 * step), ctypes.c_uint64(addresses[-1])
        driver.call("cuMemcpyDtoDAsync_v2", *places, ctypes.c_size_t(64), stream)
        del capsule
        if step == 0:
            driver.call("cuStreamDestroy_v2", stream)
            lasting = driver.new_stream() if is_handle_reused else lasting
    host = (ctypes.c_uint8 * 384)()
    driver.call("cuCtxSynchronize")
    driver.call("cuMemcpyDtoHAsync_v2", host, seen, ctypes.c_size_t(384), None)
    driver.call("cuCtxSynchronize")
    assert list(host) == [step for step in range(6) for _ in range(64)]


def test_a_frame_that_was_written_somewhere_ends_with_its_last_tensor(interop, place):
    (export, frames), driver, buffer = pair(place), Driver(), interop.create_buffer(4)
    export.publish(np.full(4, 7, "uint8"))
    stream = driver.new_stream()
    buffer.write(frames.recv(10, copy=False)["data"], stream=stream.value)
    driver.call("cuStreamSynchronize", stream)
    driver.call("cuStreamDestroy_v2", stream)
    buffer.write(np.uint8([1]))
    assert list(buffer.read().tobytes()) == [1, 7, 7, 7]


def test_relayed_frames_do_not_count_as_held_once_their_work_is_done(place):
    (export, frames), driver = pair(place, policy="every", slots=2), Driver()
    relay = cgl.Export(f"{place}-relay")
    for step in (0, 2):
        for value in (step, step + 1):
            export.publish(np.uint8([value]), timeout=10)
        both = {name: Wrapped(frames.recv(10, copy=False)["data"]) for name in "ab"}
        relay.publish(both)
        del both
        driver.call("cuCtxSynchronize")
        with pytest.raises(TimeoutError):
            frames.recv(0)


def test_a_small_number_is_no_stream(interop):
    with pytest.raises(cgl.UsageError, match="no CUDA stream"):
        interop.create_buffer(1).read(stream=3)


def test_ctrl_c_at_any_point_leaves_nothing_mapped(interop):
    image, pixels = interop.create_image(2, 2), np.ones((2, 2, 4), "uint8")

    def interrupted_at(skip):
        def count_down(frame, event, _):
            # Entering a function is where Python hears a signal.
            if event == "call" and frame.f_code.co_name != "__del__" and next(calls) == skip:
                raise KeyboardInterrupt

        calls = itertools.count()
        try:
            sys.setprofile(count_down)
            image.write(pixels), image.read()
        except KeyboardInterrupt as interrupt:
            return interrupt
        finally:
            sys.setprofile(None)

    assert not interrupted_at(-1)
    # A prompt or a notebook keeps the traceback, and with it each function's variables.
    kept = []
    while interrupt := interrupted_at(len(kept)):
        kept.append(interrupt)
        assert np.array_equal(image.read(), pixels)
    assert len(kept) > 20


def test_a_call_from_the_wrong_thread_is_an_exception(interop):
    image = interop.create_image(2, 2)
    for action in (image.read, image.close, lambda: interop.create_buffer(1)):
        assert isinstance(on_another_thread(action), cgl.WrongThread)
    assert image.read().shape == (2, 2, 4)


def test_the_garbage_collector_on_another_thread(gl, interop, library):
    texture = gl.texture((2, 2), 4)
    cycle = [interop.adopt_image(texture), interop.cuda_to_gl({"a": ((1,), "uint8")})]
    cycle += [cycle, library.take(cycle[0].read())]
    gc.disable()
    try:
        del cycle
        assert on_another_thread(gc.collect) > 0
    finally:
        gc.enable()
    # Its registration has ended by the next call on the GL thread.
    assert interop.adopt_image(texture).read().shape == (2, 2, 4)


def test_the_threads_own_cuda_context_stays_current(place):
    def current_after_calls():
        export, frames = pair(place)
        export.publish(np.ones(2))
        frames.recv(10)["data"].tobytes()
        export.close(), frames.close()
        context = ctypes.c_void_p(1)
        driver.call("cuCtxGetCurrent", ctypes.byref(context))
        return context.value

    driver = Driver()
    assert on_another_thread(current_after_calls) is None


SETUP = """
    import threading, time
    interop = cgl.Interop.headless()
    buffer, export = interop.create_buffer(2), cgl.Export(sys.argv[1], serving_thread=True)
    frames = cgl.Import(sys.argv[1])
    export.publish(np.uint8([4, 5]))
    own, borrowed = buffer.read(), frames.recv(60, copy=False)["data"]
    capsule = own.__dlpack__()
"""


@pytest.mark.linux
def test_a_fork(place):
    done = run(
        SETUP
        + """
    if os.fork() == 0:
        with export:
            for action in (buffer.read, own.tobytes, frames.recv, cgl.Interop.headless):
                try:
                    action()
                except cgl.WrongThread as error:
                    print("spawn" in str(error))
        del interop, buffer, export, frames, own, borrowed, capsule, action
        sys.stdout.flush()
        os._exit(0)  # As multiprocessing does. Mesa's exit handlers crash in a child.
    print(os.wait()[1], list(borrowed.tobytes()))
    export.publish(np.uint8([6]))
    print(list(frames.recv(60)["data"].tobytes()), export.readers)
    """,
        place,
    )
    assert done.stdout.split("\n") == ["True"] * 4 + ["0 [4, 5]", "[6] 1", ""], done.stderr


def test_the_interpreters_exit_with_everything_alive_and_a_thread_waiting(place):
    done = run(
        SETUP
        + """
    threading.Thread(target=frames.recv, daemon=True).start()
    mapping = buffer.map()
    mapping.__enter__()
    time.sleep(0.07)
    """,
        place,
    )
    assert (done.returncode, done.stderr) == (0, "") and not place.exists()


@pytest.mark.gpu
def test_the_interpreters_exit_with_pytorchs_tensors_alive(place):
    keep = """
    import torch
    kept = [torch.from_dlpack(it) + 0 for it in (own, borrowed)], torch.from_dlpack(own)
    """
    done = run(SETUP + keep, place)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.gpu
def test_a_call_follows_the_current_stream_and_precedes_what_comes_next(interop, torch):
    image, side = interop.create_image(64, 64, "r32f"), torch.cuda.Stream()
    with torch.cuda.stream(side):
        tensor = torch.zeros(64, 64, device="cuda", requires_grad=True)
        for value in (1, 2, 3):
            torch.cuda._sleep(20_000_000)
            tensor.data.fill_(value)
            image.write(tensor)
            tensor.data.fill_(-1)
            assert torch.from_dlpack(image.read()).eq(value).all()
        own = image.read()
        torch.cuda._sleep(20_000_000)
        torch.from_dlpack(own).fill_(9)
        assert (np.asarray(own) == 9).all()
        with image.map() as lent:
            torch.cuda._sleep(20_000_000)
            torch.from_dlpack(lent).mul_(2)
    assert torch.from_dlpack(image.read()).eq(6).all()


@pytest.mark.gpu
def test_frames_do_not_wait_for_unrelated_work(place, torch):
    (export, frames), side = pair(place), torch.cuda.Stream()
    tensor = torch.arange(4.0, device="cuda").to(torch.bfloat16)

    def round_trip():
        export.publish(tensor)
        return torch.from_dlpack(frames.recv(10)["data"]).tolist()

    for _ in range(8):
        round_trip()
        time.sleep(0.002)
    with torch.cuda.stream(side):
        torch.cuda._sleep(2_000_000_000)
    assert round_trip() == [0, 1, 2, 3] and not side.query()
    side.synchronize()
