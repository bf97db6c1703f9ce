"""Fills gpu-kit/ with what a GPU machine without a network lacks. docs/gpu.md lists what it has."""

import importlib.util
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
KIT = ROOT / "gpu-kit"
MOST_MEBIBYTES = 60
PLATFORMS = ["manylinux_2_28", "manylinux_2_27", "manylinux_2_17", "manylinux2014", "manylinux1"]
MODEL = "en_core_web_sm"


def download_wheels() -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    wanted = project["project"]["optional-dependencies"]["spacy"]
    wanted += [
        requirement
        for requirement in project["build-system"]["requires"]
        if not requirement.startswith("scikit-build-core")
    ]
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
    pip += ["--python-version=3.12", *(f"--platform={name}_x86_64" for name in PLATFORMS)]
    subprocess.run([*pip, "--dest", KIT, *wanted], check=True)
    for wheel in KIT.glob("numpy-*.whl"):  # PyTorch and CuPy there were built for the machine's own
        wheel.unlink()


def pack_model() -> None:
    """spaCy's models are not on PyPI, so this takes the installed one."""
    found = importlib.util.find_spec(MODEL)
    if not found or not found.origin:
        print(f"{MODEL} is left out, as it is not installed: python -m spacy download {MODEL}")
        return
    with tempfile.TemporaryDirectory() as folder:
        for part in Path(found.origin).parent.parent.glob(f"{MODEL}*"):
            shutil.copytree(
                part, Path(folder, part.name), ignore=shutil.ignore_patterns("__pycache__")
            )
        shutil.make_archive(str(KIT / MODEL), "zip", folder)


def main() -> None:
    shutil.rmtree(KIT, ignore_errors=True)
    download_wheels()
    pack_model()
    with (KIT / "commit").open("w") as file:  # the tree may travel without its history
        subprocess.run(["git", "describe", "--always", "--dirty"], cwd=ROOT, stdout=file)
    size = sum(path.stat().st_size for path in KIT.iterdir()) / 2**20
    print(f"{KIT.name}/ holds {size:.1f} MiB")
    sys.exit(0 if size <= MOST_MEBIBYTES else f"That is more than the limit of {MOST_MEBIBYTES}.")


if __name__ == "__main__":
    main()
