import functools
import importlib.util
import itertools
import os
import platform
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from plugins import emulated_cupy

import layerops

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

EMULATOR = Path(os.environ.get("LAYEROPS_EMULATOR", "")).is_file()
if EMULATOR:
    os.environ["LAYEROPS_CUDA_MODULE"] = os.environ["LAYEROPS_EMULATOR"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`sampled(n)` keeps n of a test's cases, always the same ones. The others become thorough."""
    for (_, name), group in itertools.groupby(items, lambda item: (item.path, item.originalname)):
        cases = list(group)
        if mark := cases[0].get_closest_marker("sampled"):
            random.Random(name).shuffle(cases)
            for case in cases[mark.args[0] :]:
                case.add_marker("thorough")


def pytest_runtest_setup(item):
    if item.get_closest_marker("linux") and sys.platform != "linux":
        pytest.skip("needs Linux")


class OnDevice:
    """The functions of layerops, taking NumPy arrays to a device and back."""

    def __init__(self, cupy):
        self.cupy = cupy

    def __getattr__(self, name):
        def there(x):
            return self.cupy.asarray(x) if isinstance(x, np.ndarray) else x

        def call(*args, **options):
            results = getattr(layerops, name)(
                *map(there, args), **{key: there(x) for key, x in options.items()}
            )
            return (
                tuple(map(self.cupy.asnumpy, results))
                if isinstance(results, tuple)
                else self.cupy.asnumpy(results)
            )

        return call


CUDA_DEVICES = [
    pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("emulated", "gpu")
]


@pytest.fixture(params=CUDA_DEVICES)
def cupy(request, monkeypatch):
    return cupy_for(request.param, monkeypatch)


@pytest.fixture(params=["cpu", *CUDA_DEVICES])
def lo(request, monkeypatch):
    return layerops if request.param == "cpu" else OnDevice(cupy_for(request.param, monkeypatch))


def cupy_for(device, monkeypatch):
    if device == "gpu":
        return importlib.import_module("cupy")
    if not shutil.which("nvcc") or platform.machine() != "x86_64":
        pytest.skip("the emulator needs the CUDA toolkit and x86-64")
    optional(EMULATOR, "LAYEROPS_EMULATOR, as `make test` sets it")
    monkeypatch.setitem(sys.modules, "cupy", emulated_cupy)
    return emulated_cupy


def optional(is_there, what):
    """What a newcomer may lack, CI must have."""
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def texts():
    """Real text where there is some, and the built-in sample otherwise."""
    from layerops._compare.sample import sample_docs
    from layerops._compare.texts import read_texts

    path = os.environ.get("LAYEROPS_TREEBANK")
    return read_texts(Path(path)) if path else [doc.text for doc in sample_docs(320, 2)]


@pytest.fixture(scope="session")
def need_model():
    return lambda name: optional(importlib.util.find_spec(name), name)


@pytest.fixture(scope="session")
def load_model(need_model):
    import spacy

    def load(name="en_core_web_sm", **options):
        need_model(name)
        return spacy.load(name, **options)

    return load


@pytest.fixture
def eager_matchers(monkeypatch):
    """Our matcher takes every search, however small."""
    for cost in "OUR_CALL", "OUR_INDEX", "OUR_INDEXED_PATTERN":
        monkeypatch.setattr(f"layerops.spacy._matching.finder.{cost}", 0)


@pytest.fixture
def python(tmp_path):
    """Runs Python in an empty folder, with changes to the environment; None removes a variable."""

    def run(*args, check=True, processes=None, **changes):
        launcher = (
            [Path(sys.executable).with_name("mpiexec"), "-n", str(processes)] if processes else []
        )
        env = {name: value for name, value in (os.environ | changes).items() if value is not None}
        paths = changes.get("PYTHONPATH"), os.environ.get("PYTHONPATH")
        env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        done = subprocess.run(
            [*launcher, sys.executable, *map(str, args)],
            env=env,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert done.returncode == 0 or not check, done.stdout[-6000:] + done.stderr[-6000:]
        return done

    return run


@pytest.fixture
def python_without_torch(python):
    """As most spaCy users have it. thinc imports PyTorch if it can, which takes seconds."""
    return functools.partial(
        python, PYTHONPATH=str(Path(__file__).parent / "plugins/without_torch")
    )


@pytest.fixture
def build_plugin(tmp_path):
    """Builds the example as row_norm.so, outside the tree, with one text replaced by another."""

    def build(old="", new=""):
        source = (Path(__file__).parents[2] / "examples/row_norm.c").read_text().replace(old, new)
        options = ["-shared", "-fPIC", "-I", layerops.get_include(), "-o", tmp_path / "row_norm.so"]
        subprocess.run(["cc", *options, "-xc", "-", "-lm"], input=source, text=True, check=True)
        return tmp_path / "row_norm.so"

    return build


@pytest.fixture
def torch_switched_off_after():
    yield
    layerops.torch.disable()


@pytest.fixture(autouse=True)
def _restore_threads():
    before = layerops.get_num_threads()
    yield
    layerops.set_num_threads(before)
