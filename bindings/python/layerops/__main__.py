"""python -m layerops: `info` and `compare`."""

import argparse
import signal
import sys
from pathlib import Path

import layerops

from . import _core


def info() -> None:
    print(f"layerops {layerops.__version__}")
    print(f"instruction set: {_core.cpu_isa()}")
    print(f"threads:         {layerops.get_num_threads()}")
    print(f"BLAS:            {_core.blas_name()}\n")
    entries = layerops.table().values()
    width = max(len(entry.name) for entry in entries)
    for entry in entries:
        print(f"{entry.name:{width}}  {' '.join(entry.devices)}  {' '.join(entry.dtypes)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m layerops")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="show the ops, devices, instruction set, threads and BLAS")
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
        help="UTF-8 with a document on each line, or .conllu; either may be .gz "
        "(default: Python's language reference)",
    )
    options = parser.parse_args()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly in `info | head`
    try:
        if options.command == "info":
            info()
        else:
            from ._compare import compare_pipelines

            compare_pipelines(options.model, options.text_file)
    except ModuleNotFoundError as error:
        sys.exit(f"error: {error}. This command needs: pip install 'layerops[spacy]'")
    except (ImportError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
