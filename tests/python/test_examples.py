"""The examples do what they say."""

import re
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_gaussian_process_reaches_pytorchs_likelihood(python, tmp_path):
    printed = python(EXAMPLES / "gaussian_process.py", "fit.png").stdout
    plain, ours = map(float, re.findall(r"likelihood (\S+)", printed))
    assert -480 < ours == plain
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


def test_neighbours(python_without_torch, need_model):
    need_model("en_core_web_md")
    assert re.search(
        r"^coffee: \S+ 1.00, .*tea",
        python_without_torch(EXAMPLES / "neighbours.py", "coffee").stdout,
    )


def test_the_classifier_is_the_same_over_mpi(python):
    alone = python(EXAMPLES / "kernel_classifier.py").stdout
    assert python(EXAMPLES / "kernel_classifier.py", processes=3).stdout == alone
    ours, exact = map(float, re.findall(r"(\S+)% right", alone))
    assert ours > max(exact - 1, 97)
