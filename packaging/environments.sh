# Sourced by the scripts that build and test the wheels, at the top of the tree.

# With SLICE=1, as in CI, there are only the wheels for x86-64, for this CPU and one kind of card.
machines=(x86_64 aarch64) systems=(windows macos)
[ -z "${SLICE:-}" ] || machines=(x86_64) systems=(windows)

# once FOLDER COMMAND ...: runs the command to fill the folder, unless that has succeeded before.
once() {
    local folder=$1
    shift
    [ ! -f "$folder/is-ready" ] || return 0
    rm -rf "$folder"
    "$@" "$PWD/$folder"
    touch "$folder/is-ready"
}

# conda FOLDER PACKAGE ...
conda() {
    micromamba create --quiet --yes --prefix "$1" -c conda-forge "${@:2}"
}

conda_platform() {
    echo "linux-${1/x86_64/64}"
}

# packages_for PLATFORM FOLDER PIP_ARGUMENT ...: installs the wheels of another system.
packages_for() {
    python -m pip install --quiet --no-compile --platform "$1" --python-version 3.12 --only-binary :all: \
        --target "$2" "${@:3}"
}

# What a build for Windows or macOS needs of that system: Python, NumPy's headers and OpenBLAS.
declare -A wheel_platforms=([windows]=win_amd64 [macos]=macosx_11_0_arm64)
declare -A conda_platforms=([windows]=win-64 [macos]=osx-arm64)
install_system() {
    conda "$2" --platform "${conda_platforms[$1]}" python=3.12
    packages_for "${wheel_platforms[$1]}" "$2/packages" numpy "$(grep scipy-openblas32 .venv/has-build-tools.txt)"
}
