#!/usr/bin/env bash
# Rehearses a visit to the GPU machine without one: a fresh copy of the tree and the kit, a new
# Python 3.12 with only the packages that the machine has, no network, and the emulator for a card.
set -euo pipefail
cd "$(dirname "$0")/.."

machine=$(mktemp -d)
trap 'rm -rf "$machine"' EXIT
mkdir "$machine/tree"
{ git ls-files -z --cached --others --exclude-standard; printf 'gpu-kit\0'; } |
    tar --create --null --ignore-failed-read --files-from - | tar --extract --directory "$machine/tree"

# CuPy needs a driver, so the emulator's stand-in takes its place. No rehearsed stage uses JAX or GPyTorch.
"${PYTHON312:-python3.12}" -m venv "$machine/python"
"$machine/python/bin/pip" install --quiet 'torch==2.11.*' 'numpy==2.5.*' scipy scikit-learn pytest \
    hypothesis ml_dtypes threadpoolctl scikit-build-core cmake ninja

env --ignore-environment HOME="$machine" PATH="$machine/python/bin:$(dirname "$(command -v nvcc)"):/usr/bin:/bin" \
    unshare --net --map-root-user \
    make --directory "$machine/tree" --keep-going test-gpu bench-gpu EMULATED=1 REPORTS="$PWD/build/rehearsal"
