"""Prints the fingerprints of the installed spaCy and thinc, and what changed where one is unknown.

It exits with status 1 if any is. CONTRIBUTING.md says what to do then.
"""

import argparse
import difflib
import importlib.metadata
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from layerops.spacy._patching.fingerprints import PARTS, fingerprint

NEWEST_KNOWN = {"spacy": "3.8.21", "thinc": "10.0.0"}


def download_known(folder: Path) -> Path:
    wanted = [f"{package}=={version}" for package, version in NEWEST_KNOWN.items()]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "--target", folder, *wanted], check=True)
    return folder


def lines_of(file: Path) -> list[str]:
    return file.read_text(encoding="utf-8").splitlines(keepends=True) if file.exists() else []


def changes(module: str, known: Path) -> Iterator[str]:
    """Of the whole module, since the helpers around a replaced function matter too."""
    package = importlib.metadata.distribution(module.partition(".")[0])
    for suffix in (".py", ".pyx", ".pxd"):
        file = module.replace(".", "/") + suffix
        old, new = lines_of(known / file), lines_of(Path(str(package.locate_file(file))))
        yield from difflib.unified_diff(old, new, f"known/{file}", f"installed/{file}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--known", type=Path, metavar="FOLDER", help="with spacy/ and thinc/ (default: download)"
    )
    known = parser.parse_args().known
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in NEWEST_KNOWN))
    changed = set()
    for name, part in PARTS.items():
        found = fingerprint(part)
        is_known = found in part.fingerprints.split()
        print(f"{name:20} {found:8} {'known' if is_known else 'UNKNOWN':7} {part.module}")
        if not is_known:
            changed.add(part.module)
    if changed:
        with tempfile.TemporaryDirectory() as folder:
            known = known or download_known(Path(folder))
            for module in sorted(changed):
                sys.stdout.writelines(changes(module, known))
        sys.exit(1)


if __name__ == "__main__":
    main()
