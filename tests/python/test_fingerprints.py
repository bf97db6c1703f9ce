"""tools/fingerprints.py, on the installed spaCy and on a thinc that a release has changed."""

import shutil
from pathlib import Path

import pytest
import thinc

TOOL = Path(__file__).parents[2] / "tools/fingerprints.py"


def test_the_installed_code_is_known(python_without_torch):
    lines = python_without_torch(TOOL).stdout.splitlines()
    assert {line.split()[2] for line in lines[1:]} == {"known"}


@pytest.mark.thorough
def test_a_change_is_shown(python, tmp_path):
    site = Path(thinc.__file__).parents[1]
    for folder in (site / "thinc", *site.glob("thinc-*.dist-info")):
        shutil.copytree(folder, tmp_path / folder.name)
    layer = tmp_path / "thinc/layers/maxout.py"
    layer.write_text(layer.read_text().replace("Y += ", "Y -= "))
    done = python(TOOL, "--known", site, check=False, PYTHONPATH=str(tmp_path))
    unknown = [line.split()[0] for line in done.stdout.splitlines() if "UNKNOWN" in line]
    assert (done.returncode, unknown) == (1, ["maxout"])
    assert "\n+    Y -= " in done.stdout
