"""The code in the docs runs. A page's Python blocks are one program, and each C block is one."""

import re
import subprocess
from pathlib import Path

import pytest

import layerops

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(encoding="utf-8"), re.S | re.M)


def pages_with(language):
    marks = {"gpu.md": [pytest.mark.gpu], "gpy.md": [pytest.mark.gpy, pytest.mark.thorough]}
    return [
        pytest.param(page, id=page.name, marks=marks.get(page.name, []))
        for page in PAGES
        if blocks(page, language)
    ]


@pytest.mark.parametrize("page", pages_with("python"))
def test_python(page, python, need_model, build_plugin):
    program = "\n".join(blocks(page, "python"))
    for model in re.findall(r"en_core_web_\w+", program):
        need_model(model)
    build_plugin()
    python("-c", program, processes=2 if "mpi4py" in program else None)


@pytest.mark.parametrize("page", pages_with("c"))
def test_c(page, tmp_path):
    library = next(
        line.split()[-1]
        for line in Path("/proc/self/maps").read_text().splitlines()
        if "/liblayerops.so" in line
    )
    for source in blocks(page, "c"):
        options = [
            "-Wall",
            "-Werror",
            "-I",
            layerops.get_include(),
            f"-Wl,-rpath,{Path(library).parent}",
        ]
        subprocess.run(
            ["cc", *options, "-Wl,--no-as-needed", library, "-xc", "-", "-o", tmp_path / "program"],
            input=source,
            text=True,
            check=True,
        )
        subprocess.run([tmp_path / "program"], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
