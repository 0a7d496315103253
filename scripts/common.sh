# shellcheck shell=bash
# Shared by the scripts: moves to the project's root, and installs what is missing on Debian.
set -euo pipefail
caller=$PWD
cd "$(dirname "${BASH_SOURCE[0]}")/.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
# Where the test driver and the Python tools are. A script that another one calls shares its caller's.
export INTEROP_TOOLS=${INTEROP_TOOLS:-$target}

# Cargo builds a dependency again for each set of features, so the scripts all build this one.
# The Python package is left to maturin, which knows how to link it.
# shellcheck disable=SC2034
workspace=(--locked --workspace --exclude cuda-gl-interop-python --all-features)

# A path as the user meant it, from the folder that the script was called in.
from_caller() { (cd "$caller" && realpath -m "$1"); }

need_packages() {
  local package missing=() sudo=()
  if ! command -v dpkg-query >/dev/null; then
    echo "Not Debian: assuming the equivalents of these are installed: $*" >&2
    return
  fi
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_rust() {
  command -v cargo >/dev/null || { echo "Rust is missing: install it from https://rustup.rs" >&2; exit 1; }
}

has_nvidia_driver() { [[ $(PATH=$PATH:/sbin ldconfig -p) == *libcuda.so.1* ]]; }

need_python_tools() {
  local venv=$INTEROP_TOOLS/python
  if ! cmp -s scripts/requirements.txt "$venv/requirements.txt"; then
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3 python3-venv
    python3 -m venv "$venv"
    "$venv/bin/pip" install -q --disable-pip-version-check -r scripts/requirements.txt
    cp scripts/requirements.txt "$venv"
  fi
  PATH=$venv/bin:$PATH
}

# The Python libraries that the tests run beside, in $toolkits. They are large, so they are kept between runs.
need_toolkits() {
  toolkits=$INTEROP_TOOLS/toolkits
  cmp -s python/tests/requirements.txt "$toolkits/requirements.txt" && return
  local install=("$toolkits/bin/python" -m pip install -q --disable-pip-version-check)
  rm -rf "$toolkits"
  if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$toolkits" --channel conda-forge \
      python=3.11 pip numpy pytorch-cpu 'libblas=*=*openblas'
  else
    # PyPI has only PyTorch's CUDA build, which is several times the size.
    python3 -m venv "$toolkits"
    "${install[@]}" torch
  fi
  "${install[@]}" -r python/tests/requirements.txt
  cp python/tests/requirements.txt "$toolkits"
}

# Builds the stand-in libcuda, and puts it and Mesa in front of any real driver.
use_test_driver() {
  need_packages g++ make libegl1 libgl1 libegl-mesa0 libglx-mesa0 libgl1-mesa-dri
  make --no-print-directory -s -j2 -C tests/driver OUT="$INTEROP_TOOLS/test-driver"
  export LD_LIBRARY_PATH=$INTEROP_TOOLS/test-driver${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  export __EGL_VENDOR_LIBRARY_FILENAMES=/usr/share/glvnd/egl_vendor.d/50_mesa.json
  export __GLX_VENDOR_LIBRARY_NAME=mesa LIBGL_ALWAYS_SOFTWARE=1 EGL_LOG_LEVEL=fatal
}

# first_block LANGUAGE FILE: the first block of code in that language, from a Markdown file.
first_block() { awk -v fence='```'"$1" '$0 == fence && !seen++ { inside = 1; next } /^```/ { inside = 0 } inside' "$2"; }

# copy_tree DIR: a new git repository with the tree as it is now, committed or not.
copy_tree() {
  git init --quiet "$1"
  git ls-files -z --cached --others --exclude-standard | tar --null --ignore-failed-read -T - -c | tar -x -C "$1"
  git -C "$1" add --all
  git -C "$1" -c user.name=check -c user.email=check@example.invalid commit --quiet -m check
}

# steps STEP...: runs each in turn, and shows the output of one that fails. The logs go to $logs.
steps() {
  local step start
  for step; do
    start=$SECONDS
    # Not `step || …`, within which `set -e` would not hold.
    set +e
    (set -e; "$step") >"$logs/${step##*/}" 2>&1 </dev/null
    (($? == 0)) || { cat "$logs/${step##*/}"; echo "FAILED: $step"; exit 1; }
    set -e
    printf 'ok  %-28s %4d s\n' "$step" $((SECONDS - start))
  done
}
