# Sourced by the scripts that build and test the wheels, at the top of the tree.

# With SLICE=1, as in CI, there is one wheel, for this CPU and one kind of card.
machines=(x86_64 aarch64)
[ -z "${SLICE:-}" ] || machines=(x86_64)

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
