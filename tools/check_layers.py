"""Checks that dependencies in the C library point one way: check_layers.py BUILD_FOLDER

The folder must hold a build that was compiled file by file.
"""

import graphlib
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
# What the files of each folder may include, besides their own folder and the public headers.
MAY_INCLUDE = {
    "base": (),
    "ops": ("base/",),
    "kernels/shared": ("base/",),
    "kernels/cpu": ("base/", "kernels/shared/", "generated/"),
    "kernels/cuda": ("base/", "kernels/shared/", "generated/"),
    "runtime": ("base/", "ops/builtin.h", "kernels/cpu/dispatch.h"),
}


def forbidden_includes() -> list[str]:
    return [
        f"{path.relative_to(ROOT)} must not include {header}"
        for folder, allowed in MAY_INCLUDE.items()
        for path in sorted((ROOT / folder).rglob("*.*"))
        for header in re.findall(r'^#\s*include "(.*)"', path.read_text(encoding="utf-8"), re.M)
        if not header.startswith((f"{folder}/", *allowed))
    ]


def symbols(path: Path, *options: str) -> list[str]:
    return subprocess.check_output(["nm", "-j", *options, path], text=True).split()


def circles(build: Path) -> list[str]:
    """Object files show every use, also those that go through a public header."""
    objects = [*build.glob("CMakeFiles/layerops.dir/**/*.o")]
    objects += build.glob("CMakeFiles/kernels_*.dir/**/*.o")
    if not any(path.name == "call.c.o" for path in objects):
        return [f"{build} has no object file for runtime/call.c"]
    home = {name: path for path in objects for name in symbols(path, "-g", "--defined-only")}
    uses = {path: {home[name] for name in symbols(path, "-u") if name in home} for path in objects}
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        return [f"these use each other: {', '.join(path.stem for path in error.args[1][1:])}"]
    return []


if __name__ == "__main__":
    sys.exit("\n".join(forbidden_includes() + circles(Path(sys.argv[1]))) or 0)
