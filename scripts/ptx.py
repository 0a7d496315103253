"""Compiles each .cu file to the PTX beside it, with NVRTC. With --check, only compares.

Run it through scripts/ptx, which installs NVRTC and ptxas 11.8.
"""

import ctypes
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# The test driver's Makefile looks in the same places.
FOLDERS = ["kernels", "examples", "examples/*", "tests/support", "viewer/src"]
HEADER = ROOT / "kernels/common.cuh"
OPTIONS = [b"--gpu-architecture=compute_50", b"--std=c++17"]
TOOLS = Path(sysconfig.get_paths()["purelib"]) / "nvidia"
# A driver refuses PTX newer than itself, and NVRTC declares its own version whatever the code uses.
VERSION = "6.0"


def fingerprint(source: Path) -> int:
    """FNV-1a over the common header and a kernel, as in build.rs."""
    value = 0xCBF29CE484222325
    for byte in (HEADER.read_bytes() + source.read_bytes()).replace(b"\r", b""):
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value


def load_nvrtc() -> ctypes.CDLL:
    folder = TOOLS / "cuda_nvrtc/lib"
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
    ptx = re.sub(r"(?m)^\.version .*", f".version {VERSION}", fetch("PTX").rstrip())
    return f"// source {fingerprint(source):016x}\n{ptx}\n"


def assemble(path: Path) -> None:
    """Proves the declared version: ptxas refuses an instruction that came after it."""
    command = [str(TOOLS / "cuda_nvcc/bin/ptxas"), "-arch=sm_50", "-O0", "-o", os.devnull]
    if subprocess.run([*command, str(path)]).returncode:
        sys.exit(f"{path.name} is not valid PTX {VERSION}")


def main() -> None:
    nvrtc = load_nvrtc()
    for source in sorted(file for folder in FOLDERS for file in ROOT.glob(f"{folder}/*.cu")):
        ptx, target = compile_kernel(nvrtc, source), source.with_suffix(".ptx")
        if not target.exists() or target.read_text() != ptx:
            if "--check" in sys.argv:
                sys.exit(f"{target.name} is not from the present {source.name}: run scripts/ptx")
            target.write_text(ptx)
        assemble(target)


if __name__ == "__main__":
    main()
