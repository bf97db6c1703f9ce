#!/usr/bin/env bash
# Runs a wheel from dist/ on glibc 2.28 itself, which the compilers' sysroot has: on_old_glibc.sh x86_64|aarch64
set -euo pipefail
machine=$1
sysroot=$PWD/build/compilers/$machine/$machine-conda-linux-gnu/sysroot

site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
python -m pip install --quiet --target "$site" --platform=manylinux_2_{17..28}_"$machine" --python-version 3.11 \
    --only-binary :all: dist/*"$machine".whl

if readelf -d $(find "$site/layerops" -name '*.so') | grep -E 'PATH.*(\[|:)/'; then
    echo "The wheel searches a folder of the machine that built it."
    exit 1
fi

# NumPy needs a C++ library, and the compiler has one that suits this glibc.
libraries=$sysroot/lib64:$(dirname "$(ls "$sysroot"/../../lib/gcc/*/*/libstdc++.so.6)")
emulator=()
[ "$machine" = "$(uname -m)" ] || emulator=("qemu-$machine" -cpu cortex-a72)
PYTHONPATH=$site "${emulator[@]}" "$sysroot"/lib64/ld-linux-*.so.? --library-path "$libraries" \
    "$PWD/build/old-glibc/$machine/bin/python3.11" tests/wheel/on_old_glibc.py
