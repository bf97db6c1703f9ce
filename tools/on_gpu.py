"""Builds, tests and benchmarks on a GPU machine, from the tree and gpu-kit/ alone.

Each stage writes a report. One that fails or runs out of time does not stop the later ones.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
KIT, BUILD = ROOT / "gpu-kit", ROOT / "build/gpu"
SITE = BUILD / "site"  # the kit's packages and layerops, for PYTHONPATH
REPORTED_LINES = 150
Command = list[str | Path]


def build(options: argparse.Namespace) -> list[Command]:
    """One build gives the wheel and the C tests. It is incremental, so each run starts here."""
    settings = {
        "LAYEROPS_TESTS": "ON",
        "LAYEROPS_TRIALS": str(options.trials),
        "LAYEROPS_ISA": "baseline",
        "LAYEROPS_TEST_GPU": "OFF" if options.emulated else "ON",
        "LAYEROPS_EMULATOR": "ON" if options.emulated else "OFF",
        "CMAKE_CUDA_ARCHITECTURES": options.architectures,
    }
    config = {f"cmake.define.{name}": value for name, value in settings.items()}
    config["build-dir"] = str(BUILD / "cmake")
    # The backend's own hook needs no pip.
    make_wheel = (
        "import shutil, scikit_build_core.build as backend; "
        f"wheel = backend.build_wheel({str(BUILD)!r}, {config!r}); "
        f"shutil.unpack_archive({str(BUILD)!r} + '/' + wheel, {str(SITE)!r}, 'zip')"
    )
    return [
        [sys.executable, "-c", make_wheel],
        # An unusable nvcc only leaves the module out.
        ["ls", SITE / "layerops/lib/liblayerops_cuda.so"],
    ]


def ctest(label: str) -> Command:
    jobs = ["--parallel", str(os.cpu_count())]
    options = ["--output-on-failure", "--no-tests=error", "--label-regex", f"^{label}$"]
    return ["ctest", "--test-dir", BUILD / "cmake", *jobs, *options]


def conformance(options: argparse.Namespace) -> list[Command]:
    return [ctest("emulator" if options.emulated else "gpu_conformance")]


def hosts(options: argparse.Namespace) -> list[Command]:
    marker = "emulated" if options.emulated else "gpu"
    files = ["cuda", "cases", "cholesky", "decoders", "distances", "low_rank", "range", "docs"]
    paths = [f"tests/python/test_{name}.py" for name in files]
    return [[sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", marker, *paths]]


def sanitizer(options: argparse.Namespace) -> list[Command]:
    return [ctest("emulator_faults" if options.emulated else "gpu_sanitizer")]


def benchmark(options: argparse.Namespace) -> list[Command]:
    path = f"PYTHONPATH={SITE}{os.pathsep}{ROOT / 'examples'}"
    return [["env", path, sys.executable, "bench/gpu.py", *["--rehearse"] * options.emulated]]


class Stage(NamedTuple):
    commands: Callable[[argparse.Namespace], list[Command]]
    seconds: int  # on a GPU it is stopped after these, so that a hang cannot use up the visit


# The most telling come first. The limits add up to 15 minutes.
STAGES = {
    "build": Stage(build, 240),
    "conformance": Stage(conformance, 120),
    "hosts": Stage(hosts, 180),
    "sanitizer": Stage(sanitizer, 150),
    "benchmark": Stage(benchmark, 210),
}


def output_of(command: str) -> str:
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout.strip()


def describe_run(is_emulated: bool) -> str:
    card = output_of("nvidia-smi --query-gpu=name,driver_version --format=csv,noheader")
    commit = output_of("git describe --always --dirty")
    commit = commit or f"{(KIT / 'commit').read_text().strip()}, when the kit was made"
    card = "none, this is the emulator" if is_emulated else card or "none found"
    return f"card and driver: {card}\ncommit: {commit}\n"


def run_stage(name: str, options: argparse.Namespace) -> str:
    """Returns how it ended, in a word or two."""
    log, start, status = BUILD / f"{name}.log", time.monotonic(), 0
    limit = ["timeout", "--kill-after=5", str(0 if options.emulated else STAGES[name].seconds)]
    with log.open("w") as file:
        for command in STAGES[name].commands(options):
            status = status or subprocess.call([*limit, *command], stdout=file, stderr=file)
    ending = {0: "passed", 124: "out of time"}.get(status, "failed")
    lines = log.read_text(errors="replace").splitlines(keepends=True)
    shown = [line for line in lines if not line.lstrip().startswith("Start ")][-REPORTED_LINES:]
    headline = f"{name}: {ending} after {time.monotonic() - start:.0f} s\n"
    report = f"{headline}{describe_run(options.emulated)}\n{''.join(shown)}"
    (options.reports / f"{name}.txt").write_text(report)
    print(headline if ending == "passed" and name != "benchmark" else report, end="", flush=True)
    return ending


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="+", choices=STAGES)
    parser.add_argument("--architectures", help="for nvcc (default: the card's own)")
    # A call waits for the card, which all the families share, so a first visit takes few.
    parser.add_argument("--trials", type=int, default=6, help="for each op and type (default: 6)")
    parser.add_argument("--reports", type=Path, default=BUILD / "reports")
    parser.add_argument(
        "--emulated", action="store_true", help="put the emulator in the card's place"
    )
    options = parser.parse_args()
    options.architectures = options.architectures or ("90-real" if options.emulated else "native")
    options.reports = options.reports.resolve()
    if not (KIT / "commit").exists():
        sys.exit("There is no gpu-kit/. Run `make gpu-kit` where there is a network, and bring it.")
    if sys.version_info[:2] != (3, 12):
        sys.exit("The kit's wheels are for Python 3.12. Name one: make test-gpu PYTHON=python3.12")

    os.chdir(ROOT)
    options.reports.mkdir(parents=True, exist_ok=True)
    for archive in [*KIT.glob("*.whl"), *KIT.glob("*.zip")]:
        if not (stamp := SITE / f"{archive.name}.unpacked").exists():
            shutil.unpack_archive(archive, SITE, "zip")
            stamp.touch()
    os.environ |= {"PYTHONPATH": str(SITE), "PYTHONUNBUFFERED": "1"}
    if options.emulated:
        os.environ["LAYEROPS_EMULATOR"] = str(BUILD / "cmake/tests/cuda/libemulated_module.so")
    endings = [run_stage(name, options) for name in STAGES if name in {"build", *options.stages}]
    print(f"The reports are in {options.reports}")
    sys.exit(any(ending != "passed" for ending in endings))


if __name__ == "__main__":
    main()
