#!/usr/bin/env bash
# Tries the wheel for Windows in dist/ on Windows Python, under Wine: test_windows.sh PYTEST_OPTION ...
set -euo pipefail
source packaging/environments.sh

install_python() {
    local site=$1/Lib/site-packages
    conda "$1" --platform win-64 python=3.12
    packages_for win_amd64 "$site" pip spacy colorama --group test-without-torch
    python -m ziglang cc -target x86_64-windows-gnu -shared tests/wheel/process_prng.c -ladvapi32 \
        -o "$1/bcryptprimitives.dll"
    wine winecfg -v win10
}

root=build/wine/python
once $root install_python
# NumPy needs the C runtime that came with that Python, and not Wine's.
export WINEDLLOVERRIDES=ucrtbase=n
# The trained pipelines that .venv has.
find .venv -name spacy-models.pth -exec cp {} $root/Lib/site-packages \;
wine $root/python.exe -m pip install --quiet --no-index --no-deps --force-reinstall dist/*win_amd64.whl
wine $root/Scripts/layerops.exe compare --max-differences 0
wine $root/python.exe -m pytest "$@" tests/python/test_{binding,cases,cli,run,sklearn,thinc,spacy_*}.py
