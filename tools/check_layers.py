"""Checks that dependencies point one way, in C, CUDA and Python: check_layers.py BUILD_FOLDER

The folder must hold a build that was compiled file by file.
"""

import ast
import graphlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGE = "bindings/python/layerops"
KERNELS = ("include", "base", "kernels/shared")
SPACY = [f"{PACKAGE}/spacy/_{job}" for job in ("patching", "batches", "layers")]
# A file's layer is the longest of these that holds it. It may use that layer and those beside it.
MAY_USE = {
    "include": (),
    "base": ("include",),
    "ops": ("include", "base"),
    "kernels/shared": ("include", "base"),
    "kernels/cpu": KERNELS,
    "kernels/cuda": KERNELS,
    "runtime": ("include", "base", "ops/builtin.h", "kernels/cpu/dispatch.h"),
    "bindings": (*KERNELS, "runtime/op.h"),
    PACKAGE: (),
    f"{PACKAGE}/thinc.py": (PACKAGE,),
    f"{PACKAGE}/torch": (PACKAGE,),
    f"{PACKAGE}/sklearn": (PACKAGE,),
    f"{PACKAGE}/spacy/_patching": (PACKAGE, f"{PACKAGE}/thinc.py"),
    f"{PACKAGE}/spacy/_batches": (PACKAGE, *SPACY[:1]),
    f"{PACKAGE}/spacy/_scoring": (PACKAGE, *SPACY[:2]),
    f"{PACKAGE}/spacy/_tokenizing": (PACKAGE, *SPACY[:1], f"{PACKAGE}/spacy/_scoring"),
    f"{PACKAGE}/spacy/_layers": (PACKAGE, *SPACY[:2]),
    f"{PACKAGE}/spacy/_matching": (PACKAGE, *SPACY[:2]),
    f"{PACKAGE}/spacy/_annotating": (PACKAGE, *SPACY, f"{PACKAGE}/spacy/_matching"),
    f"{PACKAGE}/spacy/_piping": (
        *(PACKAGE, f"{PACKAGE}/thinc.py", *SPACY[:2]),
        *(f"{PACKAGE}/spacy/_{job}" for job in ("tokenizing", "annotating")),
    ),
    f"{PACKAGE}/spacy/_training": (PACKAGE, *SPACY, f"{PACKAGE}/spacy/_tokenizing"),
    f"{PACKAGE}/spacy": (
        *(PACKAGE, f"{PACKAGE}/thinc.py", *SPACY),
        *(f"{PACKAGE}/spacy/_{job}" for job in ("tokenizing", "matching", "annotating")),
        *(f"{PACKAGE}/spacy/_{job}" for job in ("piping", "scoring", "training")),
    ),
    f"{PACKAGE}/_compare": (PACKAGE, f"{PACKAGE}/spacy", f"{PACKAGE}/spacy/_piping"),
    f"{PACKAGE}/__main__.py": (PACKAGE, f"{PACKAGE}/_compare"),
}

Graph = dict[Path, set[Path]]


def layer_of(file: Path) -> str:
    return max(filter(file.is_relative_to, MAY_USE), key=len, default="")


def includes_of(file: Path, text: str) -> Iterator[Path]:
    for header in re.findall(r'^#\s*include ["<](.*)[">]', text, re.MULTILINE):
        yield from (Path(header), file.parent / header, Path("include", header))


def imports_of(file: Path, text: str, root: Path) -> Iterator[Path]:
    """A module that a name comes from. An extension's source is not a Python file."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            modules = [Path(PACKAGE).parent / each.name.replace(".", "/") for each in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = file.parents[node.level - 1] if node.level else Path(PACKAGE).parent
            source = start / (node.module or "").replace(".", "/")
            inner = (source / each.name for each in node.names)
            modules = [each if _is_module(root / each) else source for each in inner]
        else:
            continue
        for module in modules:
            yield from (module.with_suffix(".py"), module / "__init__.py")


def _is_module(path: Path) -> bool:
    return any(each.exists() for each in (path, path.with_suffix(".py"), path.with_suffix(".pyi")))


def uses_in_sources(root: Path) -> Graph:
    suffixes = ".c", ".h", ".cu", ".cuh", ".py"
    found = (path for folder in MAY_USE for path in (root / folder).rglob("*"))
    files = {path.relative_to(root) for path in found if path.suffix in suffixes}
    uses = {}
    for file in sorted(files):
        text = (root / file).read_text(encoding="utf-8")
        used = imports_of(file, text, root) if file.suffix == ".py" else includes_of(file, text)
        uses[file] = files.intersection(used) - {file}
    return uses


def symbols(path: Path, *options: str) -> list[str]:
    return subprocess.check_output(["nm", "-j", *options, path], text=True).split()


def uses_in_objects(objects: list[Path]) -> Graph:
    """Object files show every call, also those that go through a shared header."""
    home = {name: path for path in objects for name in symbols(path, "-g", "--defined-only")}
    return {path: {home[name] for name in symbols(path, "-u") if name in home} for path in objects}


def upward_uses(uses: Graph) -> Iterator[str]:
    for file, others in uses.items():
        allowed = {layer_of(file), *MAY_USE[layer_of(file)]}
        for other in sorted(others):
            if not allowed & {layer_of(other), other.as_posix()}:
                yield f"{file} must not use {other}"


def circles(uses: Graph) -> Iterator[str]:
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        yield f"these use each other: {', '.join(path.name for path in error.args[1][1:])}"


def faults_in_sources(root: Path) -> list[str]:
    uses = uses_in_sources(root)
    return [*upward_uses(uses), *circles(uses)]


def faults_in_build(build: Path) -> list[str]:
    """The CUDA kernels' objects are the emulator's, where there is one."""
    on_cpu = [*build.glob("CMakeFiles/layerops.dir/**/*.o")]
    on_cpu += build.glob("CMakeFiles/kernels_*.dir/**/*.o")
    if not any(path.name == "call.c.o" for path in on_cpu):
        return [f"{build} has no object file for runtime/call.c"]
    on_cuda = [*build.glob("tests/cuda/CMakeFiles/emulated_module.dir/**/*.o")]
    return [*circles(uses_in_objects(on_cpu)), *circles(uses_in_objects(on_cuda))]


if __name__ == "__main__":
    sys.exit("\n".join(faults_in_sources(ROOT) + faults_in_build(Path(sys.argv[1]))) or 0)
