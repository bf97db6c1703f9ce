"""Lists the lines of the CPU kernels that no test ran: check_coverage.py BUILD_FOLDER

A line counts as run if it ran in any type and instruction set. Instruction sets that this CPU
lacks are left out.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def main() -> None:
    counts: Counter[tuple[Path, int]] = Counter()
    for path in Path(sys.argv[1]).rglob("*.gcda"):
        report = subprocess.check_output(["gcov", "--json-format", "--stdout", path])
        lines = [
            (Path(file["file"]).resolve(), line["line_number"], line["count"])
            for file in json.loads(report)["files"]
            for line in file["lines"]
        ]
        has_run = any(count for _, _, count in lines)
        for source, number, count in lines if has_run else ():
            if source.is_relative_to(ROOT / "kernels"):
                counts[source, number] += count
    reached = {source for source, _ in counts}
    missed = [f"{source}:{number}" for (source, number), n in sorted(counts.items()) if not n]
    missed += [str(source) for source in ROOT.glob("kernels/cpu/**/*.c") if source not in reached]
    print(*missed, f"{len(counts) - len(missed)} of {len(counts)} lines ran", sep="\n")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
