#!/usr/bin/env bash
# Tries the wheels in dist/ as a user would get them. `make test-wheel` runs this.
set -euo pipefail
source packaging/environments.sh
tree=$PWD
elsewhere=$(mktemp -d)
trap 'rm -rf "$elsewhere"' EXIT

# Only this build has the real CUDA module, so its list of ops and its machine code are checked here.
in_a_clean_environment() (
    cd "$elsewhere"
    python -m venv .
    bin/pip install --quiet --no-compile "$(ls "$tree"/dist/*x86_64.whl)[spacy]"
    bin/python -m layerops compare
    bin/python -m layerops info | tee info
    if command -v nvcc; then
        if grep float32 info | grep -v 'cpu cuda'; then exit 1; fi
        python "$tree/tests/cuda/check_machine_code.py" lib/*/site-packages/layerops/lib/liblayerops_cuda.so
    fi
)

install_python() {
    conda "$2" --platform "$(conda_platform "$1")" python=3.11
}

# On glibc 2.28 itself, which the compilers' sysroot has.
on_old_glibc() {
    local machine=$1 site=$elsewhere/$1 sysroot=$tree/build/compilers/$1/$1-conda-linux-gnu/sysroot emulator=()
    once "build/old-glibc/$machine" install_python "$machine"
    python -m pip install --quiet --no-compile --target "$site" --platform=manylinux_2_{17..28}_"$machine" \
        --python-version 3.11 --only-binary :all: dist/*"$machine".whl
    # liblayerops.so is a linker script.
    sections=$(readelf -d $(find "$site/layerops" -name '*.so*' -not -name liblayerops.so))
    if grep -E 'PATH.*(\[|:)/' <<<"$sections"; then
        echo "The wheel searches a folder of the machine that built it."
        exit 1
    fi
    # NumPy needs a C++ library, and the compiler has one that suits this glibc.
    local libraries=$sysroot/lib64:$(dirname "$(ls "$sysroot"/../../lib/gcc/*/*/libstdc++.so.6)")
    [ "$machine" = "$(uname -m)" ] || emulator=("qemu-$machine" -cpu cortex-a72)
    PYTHONPATH=$site "${emulator[@]}" "$sysroot"/lib64/ld-linux-*.so.? --library-path "$libraries" \
        "$tree/build/old-glibc/$machine/bin/python3.11" tests/wheel/on_old_glibc.py
}

in_a_clean_environment
for machine in "${machines[@]}"; do
    on_old_glibc "$machine"
done
