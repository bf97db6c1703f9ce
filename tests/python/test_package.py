"""What an installed layerops offers beyond its functions."""

import importlib.metadata
import re
import shlex
import subprocess
from pathlib import Path

import pytest

import layerops

ROOT = Path(__file__).parents[2]


def test_config_builds_a_c_program(python, tmp_path):
    flags = shlex.split(python("-m", "layerops", "config", "--cflags", "--libs").stdout)
    subprocess.run(["cc", ROOT / "examples/pooling.c", *flags, "-o", tmp_path / "a"], check=True)
    assert subprocess.check_output([tmp_path / "a"], text=True).startswith("pooled: 3 4 1 4")


def test_a_program_that_was_linked_to_the_first_abi_does_not_start(tmp_path):
    """That library's soname had no number."""
    folder = Path(layerops.get_include()).with_name("lib")
    (tmp_path / "old.c").write_text("int lops_op_count(void) { return 1; }")
    (tmp_path / "main.c").write_text("int lops_op_count(void); int main() { lops_op_count(); }")
    for command in (
        ["cc", "-shared", "-fPIC", "old.c", "-o", "liblayerops.so"],
        ["cc", "main.c", "-L.", "-llayerops", f"-Wl,-rpath,{folder}"],
    ):
        subprocess.run(command, cwd=tmp_path, check=True)
    done = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True)
    assert done.returncode != 0
    assert f"error while loading shared libraries: {folder}/liblayerops.so" in done.stderr


def test_config_without_a_flag_names_them(python):
    done = python("-m", "layerops", "config", check=False)
    assert done.returncode == 2
    assert "give at least one of --cflags, --libs, --cmake-dir" in done.stderr


def test_cmake_finds_it(python, tmp_path):
    [folder] = shlex.split(python("-m", "layerops", "config", "--cmake-dir").stdout)
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(outside C)
        enable_testing()
        find_package(layerops 0.2 REQUIRED)
        add_subdirectory("{ROOT}/examples" examples)""")
    for command in (
        ["cmake", "-B", "build", f"-Dlayerops_DIR={folder}"],
        ["cmake", "--build", "build"],
        ["ctest", "--test-dir", "build", "--no-tests=error"],
    ):
        subprocess.run(command, cwd=tmp_path, check=True)


def test_the_metadata_has_each_licence_that_the_notice_names():
    distribution = importlib.metadata.distribution("layerops")
    notice = distribution.read_text("licenses/NOTICE")
    named = re.findall(r"^ .*: ([\w.-]+(?: WITH [\w.-]+)?)", notice, re.MULTILINE)
    assert set(distribution.metadata["License-Expression"].split(" AND ")) == {"MIT", *named}
    texts = {file.parent.name for file in distribution.files if file.parent.match("licenses/*")}
    has_cuda = any(file.name == "liblayerops_cuda.so" for file in distribution.files)
    assert texts == {"openblas", "dlpack", *["cudart", "nvtx"] * has_cuda}


@pytest.mark.parametrize(
    "lack", ["sys.modules['mpi4py'] = None", "os.environ['MPI4PY_LIBMPI'] = 'absent.so'"]
)
def test_without_mpi_the_error_says_what_to_install(python, lack):
    done = python("-c", f"import os, sys; {lack}; import layerops.mpi", check=False)
    assert "pip install mpi4py mpich" in done.stderr.splitlines()[-1]
