#!/usr/bin/env bash
# Tries the wheel for Windows in dist/ on Windows Python, under Wine: test_windows.sh PYTEST_OPTION ...
set -euo pipefail
source packaging/environments.sh

install_python() {
    local site=$1/Lib/site-packages
    conda "$1" --platform win-64 python=3.12
    packages_for win_amd64 "$site" --no-warn-conflicts pip spacy colorama --group test-without-torch
    python -m ziglang cc -target x86_64-windows-gnu -shared tests/wheel/process_prng.c -ladvapi32 \
        -o "$1/bcryptprimitives.dll"
    # Python can do without these two, which call what Wine 8 lacks.
    rm "$1/DLLs/_wmi.pyd"
    echo 'import _winapi; vars(_winapi).pop("CopyFile2", None)' > "$site/wine.pth"
    wine winecfg -v win10
}

# Windows Python does not start unless its streams are pipes or a console.
on_windows() {
    true | wine "$root/$1" "${@:2}" 2>&1 | cat
}

root=build/wine/python
once $root install_python
# NumPy needs the C runtime that came with that Python, and not Wine's. A crash must not wait in a debugger.
export WINEDLLOVERRIDES='ucrtbase=n,b;winedbg.exe=d'
# The trained pipelines that .venv has.
find .venv -name spacy-models.pth -exec cp {} $root/Lib/site-packages \;
on_windows python.exe -m pip install --quiet --no-warn-script-location --no-index --no-deps --force-reinstall dist/*win_amd64.whl
on_windows Scripts/layerops.exe compare --max-differences 0
on_windows python.exe -m pytest "$@" tests/python/test_{binding,cases,cli,range,run,sklearn,thinc,spacy_*}.py
