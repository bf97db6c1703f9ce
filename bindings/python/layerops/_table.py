"""The C table's declarations, and the Python signatures and docs that follow from them."""

import enum
import functools
import textwrap
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from . import _core

FLOAT_DTYPES = ("float32", "float64", "float16", "bfloat16")
DLPACK_DEVICES = {"cpu": 1, "cuda": 2}

# A size as the runtime has parsed it: a number, a name, (sign, left, right) with the first sign of
# an operator, or ("?", if_true, if_false, flag).
Size = int | str | tuple[Any, ...]


class Kind(enum.IntEnum):
    """lops_kind."""

    FLOATS = 0
    INT32S = 1
    INT64S = 2
    LENGTHS = 3
    POSITIONS = 4
    INTEGER = 16
    REAL = 17
    FLAG = 18
    CHOICE = 19


class Presence(enum.IntEnum):
    """lops_presence."""

    REQUIRED = 0
    OPTIONAL = 1
    DEFAULTED = 2


class Trait(enum.IntFlag):
    """lops_trait."""

    LINEAR = 1
    SELECTING = 2
    PRODUCT = 4
    MAY_FAIL = 8
    COLLECTIVE = 16
    CANCELLABLE = 32
    TOLERATES_RACES = 64
    SENSITIVE = 128
    FOLDS = 256
    PER_ITEM = 512


class Argument(NamedTuple):
    """lops_arg, and its shape in parts."""

    name: str
    kind: Kind
    shape: str | None
    presence: Presence
    preset: float
    least: str | None
    most: str | None
    total: str | None
    choices: str | None
    in_place: str | None
    only_if: str | None
    is_state: bool
    is_mask: bool
    is_batched: bool  # its shape starts with `...`
    is_broadcast: bool  # or with `...?`
    axes: tuple[Size, ...]  # those that follow
    optional_axes: tuple[str, ...]  # the names of those that are marked `?`

    @property
    def is_tensor(self) -> bool:
        return self.kind < Kind.INTEGER

    @property
    def default(self) -> float | str | None:
        if self.presence != Presence.DEFAULTED:
            return None
        if self.choices:
            return self.choices.split()[int(self.preset)]
        return {Kind.FLAG: bool, Kind.INTEGER: int}.get(self.kind, float)(self.preset)  # type: ignore[no-any-return]


class Entry:
    """One op of the table.

    Attributes:
        name: Also the name of its function in `layerops`.
        doc: What it computes.
        backward: The name of the entry that computes its gradients, or None.
        dtypes: The names of the floating types that it takes.
    """

    def __init__(
        self,
        name: str,
        doc: str,
        backward: str | None,
        dtypes: tuple[str, ...],
        traits: Trait,
        inputs: tuple[Argument, ...],
        results: tuple[Argument, ...],
    ) -> None:
        self.name = name
        self.doc = doc
        self.backward = backward
        self.dtypes = dtypes
        self._traits = traits
        self._inputs = inputs
        self._results = results

    @property
    def devices(self) -> tuple[str, ...]:
        """The kinds of device that it was built for, present on this machine or not."""
        return tuple(
            name for name, code in DLPACK_DEVICES.items() if _core.runs_on(self.name, code)
        )

    def __repr__(self) -> str:
        return f"<layerops.Entry {signature(self)}>"


def _argument(fields: dict[str, Any]) -> Argument:
    fields.update(kind=Kind(fields["kind"]), presence=Presence(fields["presence"]))
    return Argument(**fields)


@functools.cache
def table() -> Mapping[str, Entry]:
    """Every op, by name."""
    entries = {}
    for name, doc, backward, bits, traits, n_inputs, fields in sorted(_core.declarations()):
        args = tuple(map(_argument, fields))
        dtypes = tuple(dtype for bit, dtype in enumerate(FLOAT_DTYPES) if bits >> bit & 1)
        entries[name] = Entry(
            name, doc, backward, dtypes, Trait(traits), args[:n_inputs], args[n_inputs:]
        )
    return MappingProxyType(entries)


def signature(entry: Entry) -> str:
    parameters = [
        arg.name if arg.presence == Presence.REQUIRED else f"{arg.name}={arg.default!r}"
        for arg in entry._inputs
    ]
    return f"{entry.name}({', '.join(parameters)}, *, out=None)"


def describe(arg: Argument, is_result: bool) -> str:
    """An argument's type, shape and domain in a phrase."""
    if arg.choices:
        return " or ".join(map(repr, arg.choices.split()))
    if arg.is_mask:
        return f"booleans [{arg.shape}]"
    if not arg.is_tensor:
        parts = [{Kind.INTEGER: "int", Kind.REAL: "float", Kind.FLAG: "bool"}[arg.kind]]
    elif arg.kind == Kind.FLOATS:
        parts = [f"floats [{arg.shape}]", *["state"] * arg.is_state]
    else:
        parts = [f"{arg.kind.name.lower()[:-1] if is_result else 'integers'} [{arg.shape}]"]
    notes = {
        "at least": arg.least,
        "at most": arg.most,
        "adding up to": arg.total,
        "may be written over": arg.in_place,
        "only with": arg.only_if,
    }
    return ", ".join(parts + [f"{words} {value}" for words, value in notes.items() if value])


def documentation(entry: Entry) -> str:
    lines = [*textwrap.wrap(entry.doc, 88), "", "Args:"]
    lines += [f"    {arg.name}: {describe(arg, False)}" for arg in entry._inputs]
    lines += ["    out: where to put the results; a tuple if there are several", "", "Returns:"]
    lines += [f"    {arg.name}: {describe(arg, True)}" for arg in entry._results]
    # Only where it is needed, since this runs for every entry on import.
    return "\n".join(
        textwrap.fill(line, 92, subsequent_indent=8 * " ") if len(line) > 92 else line
        for line in lines
    )


def docstring(entry: Entry) -> str:
    """With the header from which `inspect` reads a built-in function's signature."""
    return f"{signature(entry)}\n--\n\n{documentation(entry)}"
