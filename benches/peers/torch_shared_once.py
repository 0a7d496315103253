"""A 32 MiB frame to another process the best way by hand: shared once, then only signalled."""

import statistics
import time
from multiprocessing.connection import Connection

import torch
import torch.multiprocessing as mp


def produce(frame: torch.Tensor, pipe: Connection) -> None:
    while message := pipe.recv_bytes():
        frame[-1:].fill_(int.from_bytes(message, "little"))
        torch.cuda.current_stream().synchronize()
        pipe.send_bytes(b"!")


if __name__ == "__main__":
    context = mp.get_context("spawn")
    shared = torch.empty(8 << 20, dtype=torch.int32, device="cuda")
    ours, theirs = context.Pipe()
    producer = context.Process(target=produce, args=(shared, theirs))
    producer.start()
    times = []
    for stamp in range(1, 500):
        start = time.perf_counter()
        ours.send_bytes(stamp.to_bytes(4, "little"))
        ours.recv_bytes()
        assert (shared[-1] + 0).item() == stamp
        times.append(1e6 * (time.perf_counter() - start))
    ours.send_bytes(b"")
    producer.join()
    print(f"shared once through PyTorch (no GL step): {statistics.median(times):.0f} us")
