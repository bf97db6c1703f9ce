"""A process keeps its instruction set, so the matrix units are tested in processes of their own."""

from pathlib import Path

import pytest

CPUINFO = Path("/proc/cpuinfo")
HAS_UNITS = CPUINFO.exists() and "amx_bf16" in CPUINFO.read_text()
SHOW_ISA = "import layerops; print(layerops._core.cpu_isa())"


@pytest.mark.parametrize("isa", ["amx-emulated", *["amx"] * HAS_UNITS])
def test_what_the_units_promise(python_without_torch, need_model, isa):
    need_model("en_core_web_sm")
    if isa == "amx" and python_without_torch("-c", SHOW_ISA, LAYEROPS_ISA=isa).stdout != "amx\n":
        pytest.skip("the system refuses the matrix units")
    checks = Path(__file__).with_name("plugins") / "matrix_unit_checks.py"
    python_without_torch("-m", "pytest", "-q", "-p", "no:cacheprovider", checks, LAYEROPS_ISA=isa)


def test_they_are_off_unless_asked_for(python):
    assert "amx" not in python("-c", SHOW_ISA, LAYEROPS_ISA=None).stdout
    asked = python("-c", SHOW_ISA, check=False, LAYEROPS_ISA="amx")
    assert (
        asked.stdout in ("amx\n", "avx512\n")
        if HAS_UNITS
        else "this machine runs only" in asked.stderr
    )
