"""Programs that do not mention layerops: `layerops run` and `%load_ext layerops`."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

RUN = "-m", "layerops", "run"
SHOW = """
import sys
def show():
    print(__name__, sys.argv, sys.path, sys.flags, sys._xoptions, globals().get("__file__"))
    print(sys.modules["__main__"].show is show, getattr(sys, "customized", False), input())
    print(sorted(sys.modules))
import atexit; atexit.register(show)
sys.exit(7)
"""
IS_ON = """
def is_on():
    import spacy
    return type(spacy.blank("en").tokenizer).__module__.startswith("layerops")
"""


@pytest.mark.parametrize(
    ("options", "program"),
    [([], ["a b.py", "-h", "--", "x y", ""]), (["-X", "utf8", "-B"], ["-m", "inner.show", "-m"])],
)
def test_a_program_sees_what_python_would_show_it(tmp_path, options, program):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/sitecustomize.py").write_text("import sys; sys.customized = True")
    for name in "a b.py", "inner/show.py":
        (tmp_path / name).write_text(SHOW, encoding="utf-8-sig", newline="\r\n")
    plain, ours = (
        subprocess.run(
            [sys.executable, *options, *runner, *program],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(tmp_path / "inner")},
            input="typed\n",
            capture_output=True,
            text=True,
        )
        for runner in ((), RUN)
    )
    assert "True True typed\n" in plain.stdout
    assert (ours.returncode, ours.stdout, ours.stderr) == (7, plain.stdout, "")


def test_failures_are_pythons_own(python, tmp_path):
    (tmp_path / "fails.py").write_text("1 / 0")
    for script in "fails.py", "absent.py":
        plain, ours = python(script, check=False), python(*RUN, script, check=False)
        assert (ours.returncode, ours.stderr) == (plain.returncode, plain.stderr)
    assert "name a script" in python(*RUN, check=False).stderr


def test_options_that_would_hide_layerops_are_refused(python):
    for words in ("-I", *RUN), (*RUN, "-E"), (*RUN, "-W", "error", "-uS"), (*RUN, "-Xdev", "-I"):
        assert "-E, -I or -S" in python(*words, "-c", "pass", check=False).stderr
    code = "import sys; print(*sys.argv[1:])"
    assert python(*RUN, "-Werror::SyntaxWarning", "-uc", code, "-I").stdout == "-I\n"


def test_spacy_is_on_in_the_program_and_its_children(python_without_torch, tmp_path):
    (tmp_path / "job.py").write_text(f"""{IS_ON}
import multiprocessing, subprocess, sys
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(is_on), flush=True)
    subprocess.run([sys.executable, "-c", "import layerops.spacy, job; print(job.is_on())"])
    print(is_on())
""")
    assert python_without_torch(*RUN, "job.py").stdout == "True\n" * 3


@pytest.mark.torch
def test_pytorch_is_on(python):
    code = """
import sys, torch
L = torch.linalg.cholesky(torch.eye(40, requires_grad=True))
print(isinstance(L.grad_fn, torch.autograd.function.BackwardCFunction), "spacy" in sys.modules)
"""
    assert python(*RUN, "-c", code).stdout == "True False\n"


def test_a_framework_that_cannot_be_served_still_runs(python, tmp_path):
    (tmp_path / "spacy.py").write_text("answer = 42")
    done = python("-W", "error", *RUN, "-c", "import spacy; print(spacy.answer)")
    assert done.stdout == "42\n"
    assert "layerops cannot speed up this spacy" in done.stderr


def test_the_console_script():
    script = Path(sysconfig.get_path("scripts"), "layerops")
    assert subprocess.run([script, "run", "-c", "raise SystemExit(3)"]).returncode == 3


def test_load_ext_reaches_a_spacy_that_is_imported_already(python_without_torch):
    cells = [
        IS_ON,
        "print(is_on())",
        "%load_ext layerops",
        "%reload_ext layerops",
        "print(is_on())",
    ]
    code = f"""
from IPython import InteractiveShell
for cell in {cells}:
    InteractiveShell.instance().run_cell(cell).raise_error()
"""
    assert python_without_torch("-c", code, IPYTHONDIR="ipython").stdout == "False\nTrue\n"
