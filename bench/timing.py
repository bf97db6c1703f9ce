"""Timing contenders side by side on a machine that is doing other things too."""

import json
import platform
import re
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import layerops
from layerops import _core

# Thread pools spin for a while after their last job, and would take a core from the next contender.
SETTLING_SECONDS = 0.12
SPEEDUPS = Path(__file__).parent.parent / "build/speedups.json"


def race(
    contenders: Mapping[str, Callable[[], object]], rounds: int = 5, seconds: float = 0.05
) -> dict[str, float]:
    """Each contender's seconds a call: the median of its best burst, with bursts taken in turns."""
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, work in contenders.items():
            time.sleep(SETTLING_SECONDS)
            times: list[float] = []
            while sum(times) < seconds:
                start = time.perf_counter()
                work()
                times.append(time.perf_counter() - start)
            best[name] = min(best[name], statistics.median(times))
    return best


def peak_megabytes() -> float:
    """Of this process. getrusage would count its parent's too."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def machine() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = found[1] if found else platform.machine()
    return f"{cpu}, {_core.cpu_isa()}, {layerops.get_num_threads()} threads"


def record(work: str, ratio: float) -> None:
    """Keeps a speed-up over stock spaCy, for the chart."""
    SPEEDUPS.parent.mkdir(exist_ok=True)
    kept = json.loads(SPEEDUPS.read_text()) if SPEEDUPS.exists() else {}
    SPEEDUPS.write_text(json.dumps(kept | {work: ratio}))


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_header(title: str, columns: Sequence[str]) -> None:
    print(f"\n### {title}\n")
    print_row(*columns)
    print("|---" + "|--:" * (len(columns) - 1) + "|")
