"""Writes the files that follow from the op table. With --check, says if they are stale."""

import subprocess
import sys
import textwrap
from pathlib import Path

import layerops
from layerops._table import Argument, Entry, Kind, Presence, describe, documentation, signature

ROOT = Path(__file__).parent.parent
NOTICE = "Generated from the op table by `make generate`."

C_OPTIONS = {
    Kind.INTEGER: ("int64_t ", "lops_integer"),
    Kind.REAL: ("double ", "lops_real"),
    Kind.FLAG: ("bool ", "lops_integer"),
    Kind.CHOICE: ("const char *", "lops_word"),
}
C_TENSOR = ("const DLTensor *", "lops_tensor")
PYTHON_OPTIONS = {
    Kind.INTEGER: "SupportsIndex",
    Kind.REAL: "float",
    Kind.FLAG: "bool",
    Kind.CHOICE: "str",
}


def c_function(entry: Entry) -> str:
    name, args = entry.name, entry._inputs
    parameters = [C_OPTIONS.get(a.kind, C_TENSOR)[0] + a.name for a in args + entry._results]
    inputs = [f"{C_OPTIONS.get(a.kind, C_TENSOR)[1]}({a.name})" for a in args]
    comment = "\n * ".join(textwrap.wrap(entry.doc, 94))
    return f"""
/* {comment} */
static inline lops_status lops_{name}({", ".join(parameters)}, const lops_context *context) {{
    const lops_value inputs[] = {{{", ".join(inputs)}}};
    const DLTensor *results[] = {{{", ".join(a.name for a in entry._results)}}};
    return lops_call(lops_op_find("{name}"), inputs, {len(inputs)},
        results, {len(entry._results)}, context);
}}
"""


def c_header(entries: list[Entry]) -> str:
    return f"""/* {NOTICE}
 * One function for each op: its inputs, its results, and a context or NULL. Pass NULL for an
 * absent tensor and LOPS_NO_INTEGER for an absent integer. */
#ifndef LAYEROPS_OPS_H
#define LAYEROPS_OPS_H

#include <layerops/layerops.h>
{"".join(map(c_function, entries))}
#endif
"""


def python_parameter(arg: Argument) -> str:
    annotation = PYTHON_OPTIONS.get(arg.kind, "_Tensor")
    if arg.presence == Presence.REQUIRED:
        return f"{arg.name}: {annotation}"
    return f"{arg.name}: {annotation}{' | None' * (arg.default is None)} = {arg.default!r}"


def python_stub(entry: Entry) -> str:
    several = f"tuple[{', '.join(['Any'] * len(entry._results))}]"
    is_fixed = len(entry._results) > 1 and not any(a.only_if for a in entry._results)
    returns, out = (several, f"{several} | None") if is_fixed else ("Any", "Any")
    parameters = ", ".join(map(python_parameter, entry._inputs))
    doc = textwrap.indent(f'"""{documentation(entry)}\n"""', "    ")
    return f"def {entry.name}({parameters}, *, out: {out} = None) -> {returns}:\n{doc}\n"


def python_stubs(entries: list[Entry]) -> str:
    return f"""# {NOTICE}
from collections.abc import Sequence
from typing import Any, Protocol, SupportsIndex, TypeAlias

import numpy as np

from . import gpy as gpy
from . import mpi as mpi
from . import sklearn as sklearn
from . import spacy as spacy
from . import thinc as thinc
from . import torch as torch
from ._core import get_num_threads as get_num_threads
from ._core import set_num_threads as set_num_threads
from ._core import threads_per_process as threads_per_process
from ._deferred import deferred_checks as deferred_checks
from ._plugins import get_include as get_include
from ._plugins import load_plugin as load_plugin
from ._table import Entry as Entry
from ._table import table as table

__version__: str

class _SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...

_Tensor: TypeAlias = _SupportsDLPack | Sequence[Any] | np.generic | float

{"".join(map(python_stub, entries))}"""


def torch_stubs(entries: list[Entry]) -> str:
    names = "".join(f"from .. import {entry.name} as {entry.name}\n" for entry in entries)
    switches = "".join(
        f"from ._routing import {name} as {name}\n" for name in ("disable", "enable")
    )
    return f"# {NOTICE}\n{names}from . import nn as nn\n{switches}"


def reference_section(entry: Entry) -> str:
    rows = [f"| `{a.name}` | {describe(a, False)} |" for a in entry._inputs]
    rows += [f"| → `{a.name}` | {describe(a, True)} |" for a in entry._results]
    text = entry.doc.replace("*", r"\*")
    if entry.backward:
        text += f" Its backward is [`{entry.backward}`](#{entry.backward})."
    table = "\n".join(["| Name | What it is |", "|---|---|", *rows]).replace("*", r"\*")
    return f"\n## {entry.name}\n\n`{signature(entry)}`\n\n{text}\n\n{table}\n"


def reference_page(entries: list[Entry]) -> str:
    return f"""<!-- {NOTICE} -->
# Op reference

`...` stands for any leading axes, and `...?` for ones that broadcast.
[Calling ops](calling.md) has the rules that all ops share.
{"".join(map(reference_section, entries))}"""


def formatted(path: Path, text: str) -> str:
    command = {
        ".h": ["clang-format", f"--assume-filename={path}"],
        ".pyi": ["ruff", "format", f"--stdin-filename={path}"],
    }.get(path.suffix)
    if not command:
        return text
    command[0] = str(Path(sys.executable).with_name(command[0]))
    return subprocess.run(
        command, input=text, stdout=subprocess.PIPE, encoding="utf-8", check=True
    ).stdout


def main() -> None:
    entries = list(layerops.table().values())
    files = {
        ROOT / "include/layerops/ops.h": c_header(entries),
        ROOT / "bindings/python/layerops/__init__.pyi": python_stubs(entries),
        ROOT / "bindings/python/layerops/torch/__init__.pyi": torch_stubs(entries),
        ROOT / "docs/ops.md": reference_page(entries),
    }
    for path, draft in files.items():
        text = formatted(path, draft)
        if "--check" not in sys.argv:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            sys.exit(f"{path.relative_to(ROOT)} is stale: run `make generate`")


if __name__ == "__main__":
    main()
