"""Compiles kernels/*.cu to the PTX beside them, with NVRTC. With --check, only compares.

Run it through scripts/ptx, which installs NVRTC 11.8: a driver refuses PTX newer than itself.
"""

import ctypes
import sys
import sysconfig
from pathlib import Path

KERNELS = Path(__file__).resolve().parent.parent / "kernels"
HEADER = KERNELS / "common.cuh"
OPTIONS = [b"--gpu-architecture=compute_50", b"--std=c++17"]


def fingerprint(source: Path) -> int:
    """FNV-1a over the common header and a kernel, as in build.rs."""
    value = 0xCBF29CE484222325
    for byte in (HEADER.read_bytes() + source.read_bytes()).replace(b"\r", b""):
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value


def load_nvrtc() -> ctypes.CDLL:
    folder = Path(sysconfig.get_paths()["purelib"]) / "nvidia/cuda_nvrtc/lib"
    ctypes.CDLL(str(folder / "libnvrtc-builtins.so.11.8"))
    return ctypes.CDLL(str(folder / "libnvrtc.so.11.2"))


def strings(*items: bytes) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * len(items))(*items)


def compile_kernel(nvrtc: ctypes.CDLL, source: Path) -> str:
    program = ctypes.c_void_p()

    def fetch(what: str) -> str:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, text)
        return text.value.decode()

    headers = strings(HEADER.read_bytes()), strings(HEADER.name.encode())
    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), source.read_bytes(), source.name.encode(), 1, *headers
    )
    if nvrtc.nvrtcCompileProgram(program, len(OPTIONS), strings(*OPTIONS)):
        sys.exit(fetch("ProgramLog"))
    return f"// source {fingerprint(source):016x}\n{fetch('PTX').rstrip()}\n"


def main() -> None:
    nvrtc = load_nvrtc()
    for source in sorted(KERNELS.glob("*.cu")):
        ptx, target = compile_kernel(nvrtc, source), source.with_suffix(".ptx")
        if target.exists() and target.read_text() == ptx:
            continue
        if "--check" in sys.argv:
            sys.exit(f"{target.name} was not made from the present {source.name}: run scripts/ptx")
        target.write_text(ptx)


if __name__ == "__main__":
    main()
