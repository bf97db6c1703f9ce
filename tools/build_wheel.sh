#!/usr/bin/env bash
# Builds a wheel for glibc 2.28 from the source distribution in dist/, on an x86-64 machine:
# build_wheel.sh x86_64|aarch64 [PIP_OPTION ...]
set -euo pipefail
machine=$1
shift
compilers=$PWD/build/compilers/$machine
export CC=$compilers/bin/$machine-conda-linux-gnu-gcc CUDAHOSTCXX=$compilers/bin/$machine-conda-linux-gnu-g++
export _PYTHON_HOST_PLATFORM=linux-$machine

if [ "$machine" = aarch64 ]; then
    settings=(CMAKE_SYSTEM_NAME=Linux CMAKE_SYSTEM_PROCESSOR=aarch64 LAYEROPS_CUDA=OFF
              OPENBLAS_LIBRARY="$PWD/build/arm-packages/scipy_openblas32/lib/libscipy_openblas.so")
else
    settings=(LAYEROPS_NVIDIA_SITE="$(python -c 'import site; print(site.getsitepackages()[0])')")
fi

built=$(mktemp -d)
trap 'rm -rf "$built"' EXIT
python -m pip wheel --quiet --no-deps --no-cache-dir --no-build-isolation --wheel-dir "$built" \
    "${settings[@]/#/-Ccmake.define.}" "$@" dist/*.tar.gz
# This tags the wheel with the oldest glibc that has its symbols, which may be older still.
auditwheel repair --wheel-dir dist "$built"/*.whl
