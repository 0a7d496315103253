# shellcheck shell=bash
# For scripts that run Windows programs: a cross-compiler, Wine, a display, and the test driver.
# Source it after common.sh.
triple=x86_64-pc-windows-gnu
windows=$INTEROP_TOOLS/windows

need_windows_tools() {
  need_rust
  need_packages make g++-mingw-w64-x86-64-posix wine wine64 xvfb libgl1 libglx-mesa0 libgl1-mesa-dri
  [[ -d $(rustc --print sysroot)/lib/rustlib/$triple ]] || rustup target add $triple
  make --no-print-directory -s -j2 -C tests/driver CXX=x86_64-w64-mingw32-g++-posix OUT="$windows/driver"
}

# Starts a display and Wine's server. `stop_wine` ends both, and every program on them.
start_wine() {
  local number
  exec {number}< <(exec Xvfb -displayfd 1 -nolisten tcp -noreset -screen 0 1024x768x24 2>/dev/null)
  display_process=$!
  read -r -t 60 -u "$number" number
  export DISPLAY=:$number __GLX_VENDOR_LIBRARY_NAME=mesa LIBGL_ALWAYS_SOFTWARE=1
  export WINEPREFIX=$windows/prefix WINEDEBUG=-all
  # In another locale Wine cannot make a file whose name is not ASCII.
  export LC_ALL=C.UTF-8
  # No offers to install .NET or a browser, no menu entries, and no debugger that waits after a crash.
  export WINEDLLOVERRIDES='mscoree,mshtml=;winemenubuilder.exe,winedbg.exe=d'
  export CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=wine
  # The Shared route is Linux's alone.
  export INTEROP_TEST_ROUTES=mapped,host-copy
  mkdir -p "$WINEPREFIX"
  wineserver --persistent
  timeout 300 wineboot --init >/dev/null 2>&1
  timeout 60 wine winecfg -v win10
  # Where NVIDIA's driver would be. A newer Wine has the second of its own.
  local system=$WINEPREFIX/drive_c/windows/system32
  cp "$windows/driver/nvcuda.dll" "$system"
  [[ -e $system/bcryptprimitives.dll ]] || cp "$windows/driver/bcryptprimitives.dll" "$system"
}

stop_wine() {
  wineserver --kill || true
  kill "$display_process"
}
