"""A 32 MiB frame to another process the usual way: a new tensor through a queue each time."""

import time
from multiprocessing.queues import SimpleQueue

import torch
import torch.multiprocessing as mp


def produce(asks: "SimpleQueue[int | None]", frames: "SimpleQueue[torch.Tensor]") -> None:
    while (i := asks.get()) is not None:
        frame = torch.empty(8 << 20, dtype=torch.int32, device="cuda")
        frame[-1] = i
        frames.put(frame)


if __name__ == "__main__":
    ctx = mp.get_context("spawn")
    asks, frames = ctx.SimpleQueue(), ctx.SimpleQueue()
    producer = ctx.Process(target=produce, args=(asks, frames))
    producer.start()
    times = []
    for i in range(300):
        start = time.perf_counter()
        asks.put(i)
        frame = frames.get()
        assert (frame[-1] + 0).item() == i
        del frame
        times.append((time.perf_counter() - start) * 1e6)
    asks.put(None)
    producer.join()
    times.sort()
    print(f"torch.multiprocessing (no GL step): median {times[150]:.0f} us p99 {times[297]:.0f}")
