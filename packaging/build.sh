#!/usr/bin/env bash
# Writes a source distribution to dist/, and builds the wheels from it, which tries both.
# `make dist` runs this, on Linux for x86-64.
set -euo pipefail
source packaging/environments.sh

# conda-forge's compilers link against glibc 2.28, whatever this machine has. Left as they come, they
# would also make every library search their own folder.
install_compilers() {
    local platform=$(conda_platform "$1") folder=$2
    conda "$folder" "gxx_impl_$platform=14" "sysroot_$platform=2.28"
    sed -i 's/%{!static:-rpath [^}]*}//' "$folder"/lib/gcc/*/*/specs
}

# wheel_for PLATFORM CMAKE_SETTING ...
wheel_for() {
    local settings=("${@:2}")
    _PYTHON_HOST_PLATFORM=$1 python -m pip wheel --quiet --no-deps --no-cache-dir --no-build-isolation \
        --wheel-dir "$built/$1" "${settings[@]/#/-Ccmake.define.}" dist/*.tar.gz
}

build_for_linux() {
    local machine=$1 tools=$PWD/build/compilers/$1/bin/$1-conda-linux-gnu settings
    if [ "$machine" = aarch64 ]; then
        settings=(CMAKE_SYSTEM_NAME=Linux CMAKE_SYSTEM_PROCESSOR=aarch64 LAYEROPS_CUDA=OFF
                  OPENBLAS_LIBRARY="$PWD/build/arm-packages/scipy_openblas32/lib/libscipy_openblas.so")
    else
        settings=(LAYEROPS_NVIDIA_SITE="$(python -c 'import site; print(site.getsitepackages()[0])')")
    fi
    [ -z "${SLICE:-}" ] || settings+=(LAYEROPS_ISA=native CMAKE_CUDA_ARCHITECTURES=90-real)
    CC=$tools-gcc CUDAHOSTCXX=$tools-g++ wheel_for "linux-$machine" "${settings[@]}"
    # This tags the wheel with the oldest glibc that has its symbols, which may be older still.
    auditwheel repair --wheel-dir dist "$built/linux-$machine"/*.whl
}

build_with_zig() {
    local system=$1 root=$PWD/build/systems/$1
    local settings=(CMAKE_TOOLCHAIN_FILE="$PWD/cmake/$system.cmake"
                    LAYEROPS_PYTHON_INCLUDES="$root/include;$root/include/python3.12;$root/packages/numpy/_core/include"
                    OPENBLAS_LIBRARY="$(ls "$root"/packages/scipy_openblas32/lib/*.d*l*)")
    [ "$system" != windows ] || settings+=(LAYEROPS_PYTHON_LIBRARY="$root/libs/python3.lib")
    [ -z "${SLICE:-}" ] || settings+=(LAYEROPS_ISA=native)
    wheel_for "${wheel_platforms[$system]}" "${settings[@]}"
    cp "$built/${wheel_platforms[$system]}"/*.whl dist
}

built=$(mktemp -d)
trap 'rm -rf "$built"' EXIT
rm -rf dist
python -m build --sdist
for machine in "${machines[@]}"; do
    once "build/compilers/$machine" install_compilers "$machine"
    build_for_linux "$machine"
done
for system in "${systems[@]}"; do
    once "build/systems/$system" install_system "$system"
    build_with_zig "$system"
done
