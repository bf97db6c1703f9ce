"""Lists the lines of the CPU kernels that no test ran: check_coverage.py BUILD_FOLDER

A line counts as run if it ran in any type and instruction set. Instruction sets that this CPU
lacks are left out, and so are its matrix units if it has none.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HAS_UNITS = "amx_bf16" in Path("/proc/cpuinfo").read_text()
FUNCTIONS_OUT_OF_REACH = () if HAS_UNITS else ("has_amx", "choose_matrix_units")
ARM_ONLY = ROOT / "kernels/cpu/simd/quad.c"


def main() -> None:
    counts: Counter[tuple[Path, int]] = Counter()
    for path in Path(sys.argv[1]).rglob("*.gcda"):
        report = subprocess.check_output(["gcov", "--json-format", "--stdout", path])
        lines = [
            (Path(file["file"]).resolve(), line["line_number"], line["count"])
            for file in json.loads(report)["files"]
            for line in file["lines"]
            if line.get("function_name") not in FUNCTIONS_OUT_OF_REACH
        ]
        has_run = any(count for _, _, count in lines)
        for source, number, count in lines if has_run else ():
            if source.is_relative_to(ROOT / "kernels"):
                counts[source, number] += count
    reached = {source for source, _ in counts} | {ARM_ONLY}
    missed = [f"{source}:{number}" for (source, number), n in sorted(counts.items()) if not n]
    missed += [str(source) for source in ROOT.glob("kernels/cpu/**/*.c") if source not in reached]
    print(*missed, f"{len(counts) - len(missed)} of {len(counts)} lines ran", sep="\n")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
