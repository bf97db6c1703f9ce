"""A third party's op, built outside the tree. A process can load it only once."""

import subprocess
from pathlib import Path

import pytest

import layerops

SOURCE = (Path(__file__).parents[2] / "examples/row_norm.c").read_text()

USING = """
import layerops, torch
{before}
assert layerops.load_plugin("plugin.so") == ("row_norm", "row_norm_backward")
assert layerops.row_norm([[3, 4], [5, 12]]).tolist() == [5, 13]
X = torch.randn(2, 3, 4, dtype=torch.float64, requires_grad=True)
assert torch.autograd.gradcheck(layerops.torch.row_norm, X)
torch.library.opcheck(torch.ops.layerops.row_norm.default, (X,))
"""


def build(folder, source):
    (folder / "plugin.c").write_text(source)
    subprocess.run(
        [
            "cc",
            "-shared",
            "-fPIC",
            "-I",
            layerops.get_include(),
            "plugin.c",
            "-o",
            "plugin.so",
            "-lm",
        ],
        cwd=folder,
        check=True,
    )
    return folder / "plugin.so"


@pytest.mark.parametrize("before", ["", "import layerops.torch"])
def test_it_works_from_numpy_and_pytorch(python, tmp_path, before):
    build(tmp_path, SOURCE)
    assert (
        python(
            "-c", USING.format(before=before) + "print(layerops.table()['row_norm'].backward)"
        ).stdout
        == "row_norm_backward\n"
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("LOPS_ABI_VERSION", "99", "ABI version 99"),
        ('LOPS_NAMED("row_norm")', 'LOPS_NAMED("relu")', "relu: the table already has"),
        (
            '{"dX", LOPS_FLOATS, "..., width"}',
            '{"dX", LOPS_FLOATS, "..., width +"}',
            "the shape of dX",
        ),
        ('{"dX"', '{"dZ"', "what dZ is"),
        ("lops_plugin(", "other_name(", "does not export lops_plugin"),
    ],
)
def test_a_refusal_leaves_the_table(tmp_path, old, new, message):
    before = len(layerops._core.declarations())
    with pytest.raises(ValueError, match=message):
        layerops.load_plugin(build(tmp_path, SOURCE.replace(old, new)))
    assert len(layerops._core.declarations()) == before
    assert not hasattr(layerops, "row_norm_backward")


def test_a_file_that_is_no_library(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.so"):
        layerops.load_plugin(tmp_path / "absent.so")
    with pytest.raises(OSError, match=r"test_plugins\.py"):
        layerops.load_plugin(__file__)
