"""A third party's op, built outside the tree. A process keeps it, so each load has its own."""

import subprocess
from pathlib import Path

import pytest

import layerops

USING = """
import layerops, torch
{before}
assert layerops.load_plugin("row_norm.so") == ("row_norm", "row_norm_backward")
assert layerops.row_norm([[3, 4], [5, 12]]).tolist() == [5, 13]
X = torch.randn(2, 3, 4, dtype=torch.float64, requires_grad=True)
assert torch.autograd.gradcheck(layerops.torch.row_norm, X)
torch.library.opcheck(torch.ops.layerops.row_norm.default, (X,))
"""


@pytest.mark.parametrize("before", ["", "import layerops.torch"])
@pytest.mark.sampled(1)
def test_it_works_from_numpy_and_pytorch(python, build_plugin, before):
    build_plugin()
    assert (
        python(
            "-c", USING.format(before=before) + "print(layerops.table()['row_norm'].backward)"
        ).stdout
        == "row_norm_backward\n"
    )


AS_IN_A_NOTEBOOK = """
import os, shutil, layerops, layerops.torch, pytest
for build in ("first", "first"):
    shutil.copy(f"{build}.so", "new.so"), os.replace("new.so", "row_norm.so")
    assert layerops.load_plugin("row_norm.so") == ("row_norm", "row_norm_backward")
os.replace("second.so", "row_norm.so")
with pytest.raises(ValueError, match="row_norm.so has changed since it was loaded"):
    layerops.load_plugin("row_norm.so")
print(layerops.row_norm([3, 4]))
"""


@pytest.mark.thorough
def test_loading_again_is_harmless_unless_the_file_has_changed(python, build_plugin, tmp_path):
    build_plugin().rename(tmp_path / "first.so")
    build_plugin("hypot(", "fmax(").rename(tmp_path / "second.so")
    assert python("-c", AS_IN_A_NOTEBOOK).stdout == "5.0\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("LOPS_ABI_VERSION", "1", "ABI version 1, but .* rebuild it"),
        ('LOPS_NAMED("row_norm")', 'LOPS_NAMED("relu")', "relu: the table already has"),
        ('"..., width"})};', '"..., width +"})};', "the shape of dX"),
        ('"dX"', '"dZ"', "what dZ is"),
        ("double *Y;", "float *Y;", r"field float \*Y, but .* float64: it should be double \*Y"),
        ("int64_t batch,", "int batch,", "field int batch, but it should be int64_t batch"),
        ("lops_plugin(", "other_name(", "does not export lops_plugin"),
    ],
)
def test_a_refusal_leaves_the_table(build_plugin, old, new, message):
    before = len(layerops._core.declarations())
    with pytest.raises(ValueError, match=message):
        layerops.load_plugin(build_plugin(old, new))
    assert len(layerops._core.declarations()) == before
    assert not hasattr(layerops, "row_norm_backward")


def test_the_example_compiles_without_warnings():
    example = Path(__file__).parents[2] / "examples/row_norm.c"
    options = ["-Wall", "-Wextra", "-O2", "-I", layerops.get_include(), "-S", "-o", "-"]
    done = subprocess.run(["cc", *options, example], capture_output=True, text=True, check=True)
    assert done.stderr == ""


def test_a_file_that_is_no_library(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.so"):
        layerops.load_plugin(tmp_path / "absent.so")
    with pytest.raises(OSError, match=r"test_plugins\.py"):
        layerops.load_plugin(__file__)
