#!/usr/bin/env bash
# Runs the Python suites on the wheel in dist/, at one end of the versions that we claim:
# test_versions.sh oldest|newest PYTEST_OPTION ...
set -euo pipefail
source packaging/environments.sh
end=$1
shift
python=build/$end/bin/python

# PyPI's PyTorch brings 3 GB of CUDA, and conda-forge's none.
install_oldest() {
    conda "$1" python=3.11 pip numpy=1.25 'pytorch=2.8.0=cpu_generic*'
    $python -m pip install --quiet --no-compile --group oldest --group test --group mpi
}

install_newest() {
    conda "$1" python=3.15 pip
    $python -m pip install --quiet --no-compile spacy --group test-without-torch --group mpi
}

site_packages() {
    "$1" -c 'import site; print(site.getsitepackages()[0])'
}

once "build/$end" "install_$end"
if [ -z "${SLICE:-}" ]; then
    suites=()
    $python -m pip install --quiet --group test
elif [ "$end" = oldest ]; then
    suites=(tests/python/test_{torch*,binding,sklearn,spacy_{assumptions,results,training}}.py)
else
    suites=(tests/python/test_{cases,package,sklearn,spacy_results}.py)
fi
$python -m pip install --quiet --force-reinstall --no-deps dist/*x86_64.whl
# The trained pipelines that .venv has.
find "$(site_packages python)" -maxdepth 1 -name spacy-models.pth -exec cp {} "$(site_packages $python)" \;
$python -m pytest "$@" "${suites[@]}"
