"""Speeding up a program that does not mention layerops: `layerops run` and `%load_ext layerops`."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from ._imports import enable_on_import

STARTUP = str(Path(__file__).with_name("_startup"))


def _cover_children() -> None:
    """Each Python that starts from here finds our sitecustomize first."""
    paths = os.environ.get("PYTHONPATH", "")
    if paths.split(os.pathsep)[0] != STARTUP:
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [STARTUP, paths]))


def _interpreter_options() -> list[str]:
    """Those that came before our own name, such as -u or -X dev."""
    options = sys.orig_argv[1 : -len(sys.argv)]
    if getattr(sys.modules["__main__"].__spec__, "name", "") == "layerops.__main__" and options:
        last = options.pop().removesuffix("m")  # of -m, or of -um
        options += [last] * (last != "-")
    return options


def _flags_in(arguments: list[str]) -> set[str]:
    """The letters of Python's own options that take no value, up to the program's name."""
    flags, words = set[str](), iter(arguments)
    while option := re.match(
        r"-(?=\w)(?P<flags>[^cmWX]*)(?P<last>.?)(?P<value>.?)", next(words, "")
    ):
        flags.update(option["flags"])
        if option["last"] in ("c", "m"):
            break
        if option["last"] and not option["value"]:
            next(words, "")
    return flags


def run(arguments: list[str]) -> NoReturn:
    """Becomes a new Python, so the program is the main module just as it would have been."""
    if sys.flags.ignore_environment or sys.flags.no_site or _flags_in(arguments) & set("EIS"):
        raise ValueError("run cannot reach a Python that has -E, -I or -S")
    _cover_children()
    command = [sys.executable, *_interpreter_options(), *arguments]
    if sys.platform != "win32":
        os.execv(sys.executable, command)
    # There, exec would hand the console back while the program runs. Ctrl-C reaches both processes.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call(command))


def cover_this_process() -> None:
    _cover_children()
    enable_on_import()
