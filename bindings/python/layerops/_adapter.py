"""Calls with anything but plain NumPy arrays: lists, unusual layouts, other libraries' arrays."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._libraries import OVERFLOW, Library, NumPy, largest_finite, library_of, refuse_tracer
from ._table import FLOAT_DTYPES, Argument, Entry, Kind, docstring, table

SCRATCH = -1  # in place of a result's index


class Gpu(NamedTuple):
    """What a call on a GPU gets from the library of its arrays."""

    device: int
    stream: int
    lends_memory: bool
    allows_tf32: bool
    synchronizes: bool


def make_function(
    entry: Entry, trusts_indices: bool = False, is_coarse: bool = False
) -> Callable[..., Any]:
    adapt = functools.partial(_call, entry)
    return _core.make_function(entry.name, docstring(entry), adapt, trusts_indices, is_coarse)


@functools.cache
def trusting(name: str) -> Callable[..., Any]:
    """The entry's function, for integers that our own forward checked or made.

    On a GPU it does not wait to have them checked again.
    """
    return make_function(table()[name], trusts_indices=True)


@functools.cache
def coarse(name: str) -> Callable[..., Any]:
    """The entry's function, whose products keep only about 16 bits on a CPU's matrix units."""
    return make_function(table()[name], is_coarse=True)


def refuse_losses(value: Any) -> None:
    """As plain numbers, the arrays in a list or an option would lose masks and derivatives."""
    if isinstance(value, (list, tuple)):  # PyTorch 2.8 cannot compile a union
        for item in value:
            if not isinstance(item, (int, float)):
                refuse_losses(item)
    elif library := library_of(value):
        refuse_tracer(value)
        library.readable(value)


def from_list(values: Any, arg: Argument, floats: str, home: Library) -> Any:
    """Floats go to the home library. Integers stay a NumPy array, to be checked on the CPU."""
    refuse_losses(values)
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError("must have rows of one length") from None
    if array.dtype.kind not in "iuf" + "b" * arg.is_mask:
        raise TypeError(f"must be an array or a list of numbers, but is {values!r:.60}")
    if arg.kind == Kind.FLOATS:
        if floats in OVERFLOW and (largest := largest_finite(array)) >= OVERFLOW[floats]:
            raise ValueError(f"has a number of the size {largest:g}, which {floats} cannot hold")
        return home.from_numpy(array, floats)
    if array.dtype.kind == "f" and array.size:
        if not all(
            isinstance(x, int | np.integer) and x >= 0 for x in np.array(values, object).flat
        ):
            raise TypeError(f"must hold integers of up to 64 bits, but is {values!r:.60}")
        array = np.array(values, np.uint64)  # NumPy makes floats of small and huge ones together
    return array.astype(np.uint64 if array.dtype.kind == "u" else np.int64)


def _call(entry: Entry, handle: ModuleType, inputs: tuple[Any, ...], outs: tuple[Any, ...]) -> Any:
    return prepare(entry, handle, inputs, outs)()


def prepare(
    entry: Entry, handle: ModuleType, inputs: tuple[Any, ...], outs: tuple[Any, ...]
) -> Callable[..., Any]:
    """Reads the arguments. What it returns runs the op."""
    args, given, n_inputs = entry._inputs + entry._results, inputs + outs, len(inputs)
    if "jax" in sys.modules:
        for arg, value in zip(args, given, strict=True):
            refuse_tracer(value, f"{entry.name}: {arg.name} ")
    tensors = [i for i, arg in enumerate(args) if arg.is_tensor and given[i] is not None]
    libraries = {i: library for i in tensors if (library := library_of(given[i]))}
    home = next(iter(libraries.values()), NumPy(None))
    stream, device = home.stream(), home.gpu()

    def float_dtype() -> str:
        names = (
            lib.dtype_name(given[i]) for i, lib in libraries.items() if args[i].kind == Kind.FLOATS
        )
        return next((name for name in names if name in FLOAT_DTYPES), "float64")

    def lend(array: Any) -> Any:
        library = library_of(array) or home
        return library.lend(array, None if type(library) is type(home) else stream)

    ready, lent = list(given), list(given)
    for i in tensors:
        try:
            if i in libraries and i >= n_inputs and libraries[i].is_immutable(given[i]):
                raise ValueError("must be writable, but its library's arrays are immutable")
            if i in libraries:
                ready[i] = libraries[i].readable(given[i])
            elif i < n_inputs:
                ready[i] = from_list(given[i], args[i], float_dtype(), home)
            else:
                raise TypeError(f"must be an array, but is {given[i]!r:.60}")
        except (TypeError, ValueError) as error:
            raise type(error)(f"{entry.name}: {args[i].name} {error}") from None
        lent[i] = lend(ready[i])

    gpu = None
    if device is not None:
        # Only the home library knows to keep its memory until the work on it is done.
        strangers = [
            lib
            for lib in libraries.values()
            if lib.gpu() is not None and type(lib) is not type(home)
        ]
        is_unguarded = bool(strangers) or not home.orders_memory
        gpu = Gpu(device, stream, home.orders_memory, home.allows_tf32(), is_unguarded)

    def make(index: int, shape: tuple[int, ...], dtype: str) -> Any:
        array = home.empty(shape, dtype)
        if index != SCRATCH:
            ready[n_inputs + index] = array
        return lend(array)

    def run(*group: tuple[Any, ...]) -> Any:
        _core.call(handle, tuple(lent), make, gpu, *group)
        results = []
        for i in range(n_inputs, len(args)):
            if given[i] is not None:
                libraries[i].write_back(given[i], ready[i])
                results.append(given[i])
            elif ready[i] is not None:
                try:
                    results.append(home.finish(ready[i]))
                except ValueError as error:
                    raise ValueError(f"{entry.name}: {args[i].name} {error}") from None
        return results[0] if len(results) == 1 else tuple(results)

    return run
