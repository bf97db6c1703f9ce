"""python -m layerops: `run`, `info`, `config` and `compare`."""

import argparse
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import layerops

from . import _core, _unchanged

LIBRARIES = Path(__file__).parent / "lib"
IS_WINDOWS = sys.platform == "win32"
SEARCH = [] if IS_WINDOWS else [f"-Wl,-rpath,{LIBRARIES}"]
CONFIG = {
    "--cflags": ("the compiler's flags", [f"-I{layerops.get_include()}"]),
    "--libs": ("the linker's flags", [f"-L{LIBRARIES}", *SEARCH, "-llayerops"]),
    "--cmake-dir": ("the folder for CMake's layerops_DIR", [f"{LIBRARIES}/cmake/layerops"]),
}


def info() -> None:
    print(f"layerops {layerops.__version__}")
    print(f"instruction set: {_core.cpu_isa()}")
    print(f"threads:         {layerops.get_num_threads()}")
    print(f"BLAS:            {_core.blas_name()}\n")
    entries = layerops.table().values()
    width = max(len(entry.name) for entry in entries)
    for entry in entries:
        print(f"{entry.name:{width}}  {' '.join(entry.devices)}  {' '.join(entry.dtypes)}")


def integer_from(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}, but is {text}")
        return int(text)

    return integer


def run_compare(options: argparse.Namespace) -> None:
    try:
        from ._compare import run_command
    except ModuleNotFoundError as error:
        sys.exit(f'error: {error}. This command needs: pip install "layerops[spacy]"')
    run_command(options)


def main() -> None:
    parser = argparse.ArgumentParser(prog="layerops")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser(
        "run",
        help="run a Python program with its spaCy and PyTorch sped up",
        usage="layerops run SCRIPT [ARGS]\n       layerops run -m MODULE [ARGS]",
        description="Runs a program as Python would. In it and in the Python processes that it "
        "starts, spaCy and PyTorch are each enabled when they are imported.",
    )
    commands.add_parser("info", help="show the ops, devices, instruction set, threads and BLAS")
    config = commands.add_parser("config", help="print what a C program needs to use layerops")
    for flag, (meaning, words) in CONFIG.items():
        config.add_argument(flag, dest="words", action="append_const", const=words, help=meaning)
    compare = commands.add_parser("compare", help="run a spaCy pipeline with and without layerops")
    compare.add_argument(
        "model",
        nargs="?",
        metavar="MODEL",
        help="a pipeline's name or folder (default: en_core_web_sm, "
        "or a small one trained on the spot)",
    )
    compare.add_argument(
        "text_file",
        nargs="?",
        type=Path,
        metavar="TEXT_FILE",
        help="UTF-8 with a document on each line, .conllu, .jsonl, .spacy, or a folder of the last "
        "two (default: Python's language reference)",
    )
    compare.add_argument(
        "--max-differences",
        type=integer_from(0),
        metavar="N",
        help="exit with status 1 if more than N annotations differ",
    )
    compare.add_argument(
        "--code", type=Path, metavar="FILE", help="Python that registers custom components"
    )
    compare.add_argument("--threads", type=integer_from(1), metavar="N", help="for layerops")
    batching = compare.add_mutually_exclusive_group()
    batching.add_argument(
        "--batch-size", type=integer_from(1), metavar="N", help="(default: the pipeline's)"
    )
    batching.add_argument(
        "--one-by-one",
        action="store_true",
        help="make a call for each document, and show the latency",
    )
    compare.add_argument("--json", action="store_true", help="print the results as JSON")
    # What follows `run` is Python's to parse.
    program = sys.argv[2:] if sys.argv[1:2] == ["run"] else []
    is_program = bool(program) and program[0] not in ("-h", "--help")
    options = parser.parse_args(["run"] if is_program else None)
    if not (IS_WINDOWS or is_program):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly in `info | head`
    try:
        if options.command == "run":
            _unchanged.run(program or run.error("name a script, or a module after -m"))
        elif options.command == "info":
            info()
        elif options.command == "config":
            if not options.words:
                config.error(f"give at least one of {', '.join(CONFIG)}")
            print(*map(subprocess.list2cmdline if IS_WINDOWS else shlex.join, options.words))
        else:
            run_compare(options)
    except (ImportError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
