"""Runs clang-tidy on all that a build folder compiles: tidy.py BUILD_FOLDER"""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Between them these reach every x86 branch of the SIMD headers.
KERNEL_VARIANTS = ("avx512_FLOAT32", "avx2_FLOAT64", "baseline_FLOAT16", "avx2_BFLOAT16")


def is_wanted(entry: dict[str, str]) -> bool:
    variant = re.search(r"/kernels_(\w+)\.dir/", entry["command"])
    return entry["file"].endswith((".c", ".cpp")) and (not variant or variant[1] in KERNEL_VARIANTS)


def main() -> None:
    build = Path(sys.argv[1])
    entries = list(filter(is_wanted, json.loads((build / "compile_commands.json").read_text())))
    (build / "tidy").mkdir(exist_ok=True)
    (build / "tidy/compile_commands.json").write_text(json.dumps(entries))

    def passes(file: str) -> bool:
        done = subprocess.run(
            ["clang-tidy", "--quiet", "-p", build / "tidy", file], capture_output=True, text=True
        )
        print(done.stdout, end="", flush=True)
        return done.returncode == 0

    files = sorted({entry["file"] for entry in entries})
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        n_failed = list(pool.map(passes, files)).count(False)
    sys.exit(
        f"clang-tidy fails on {n_failed} of {len(files)} files" if n_failed or not files else 0
    )


if __name__ == "__main__":
    main()
