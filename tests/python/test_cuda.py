"""CUDA from Python: on the emulator anywhere, and with `make test-gpu` on a GPU."""

import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gpu_checks import ROWS, check_arrays
from numpy.testing import assert_array_equal
from thinc.api import CupyOps, get_ops

import layerops
import layerops.thinc


def test_every_entry_has_a_cuda_kernel(cupy):
    assert {entry.devices for entry in layerops.table().values()} == {("cpu", "cuda")}


def test_only_asking_about_cuda_loads_it(python, cupy):
    code = """
import layerops, re
def is_loaded():
    return bool(re.search("layerops_cuda|emulated_module", open("/proc/self/maps").read()))
layerops.table(); layerops.relu([1])
print(is_loaded(), layerops.table()["relu"].devices, is_loaded())
"""
    assert python("-c", code).stdout == "False ('cpu', 'cuda') True\n"


@pytest.mark.emulated
@pytest.mark.parametrize("first_fields", ["16, 0", "sizeof(device_backend), BACKEND_VERSION + 1"])
def test_a_module_of_another_version_is_refused(python, tmp_path, first_fields):
    source = (
        f'#include "base/backend.h"\nconst device_backend lops_cuda_backend = {{{first_fields}}};'
    )
    options = ["-I", Path(__file__).parents[2], "-I", layerops.get_include(), "-shared", "-fPIC"]
    module = tmp_path / "other.so"
    subprocess.run(["cc", *options, "-xc", "-", "-o", module], input=source, text=True, check=True)
    code = """
import emulated_cupy as cupy, layerops, sys
sys.modules["cupy"] = cupy
layerops.relu(cupy.asarray([1.0]))
"""
    plugins = str(Path(__file__).with_name("plugins"))
    done = python("-c", code, check=False, LAYEROPS_CUDA_MODULE=str(module), PYTHONPATH=plugins)
    assert "other.so was not built with this version of layerops" in done.stderr


@pytest.mark.emulated
def test_without_the_module_a_pipeline_on_the_gpu_stays_stock(python, cupy):
    code = """
import emulated_cupy, os
emulated_cupy.install()
os.environ["LAYEROPS_CUDA_MODULE"] = "absent.so"
import layerops.spacy, spacy, thinc.api
layerops.spacy.enable()
nlp = spacy.blank("en")
nlp.add_pipe("senter")
with thinc.api.use_ops("cupy"):
    ner = nlp.add_pipe("ner")
print({name: bool(found) for name, found in layerops.spacy.report(nlp).items()})
print({node.ops.name for node in ner.model.walk()} <= {"cupy", "numpy"})
print(layerops.spacy.explain(nlp))
"""
    plugins = Path(__file__).with_name("plugins")
    shown = python("-c", code, PYTHONPATH=f"{plugins}:{plugins}/without_torch").stdout
    assert shown.startswith("{'senter': True, 'ner': False}\nTrue\n")
    assert "the CUDA module does not load" in shown


def test_cupy_arrays(cupy):
    check_arrays(cupy.asarray, cupy.asnumpy)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_reversed_cupy_views(cupy, dtype):
    X, lengths, out = (
        cupy.asarray(x) for x in (ROWS.astype(dtype), np.int32([2, 1]), np.zeros((2, 2), dtype))
    )
    layerops.reduce_sum(X[::-1, ::-1], lengths[::-1], out=out[::-1])
    assert_array_equal(out.get(), [[2, -2], [-6, 5]])


def test_a_replay_writes_to_no_memory_that_cupy_has_handed_out_since(cupy):
    X, Y = cupy.asarray(ROWS.astype(np.float32)), cupy.empty((2, 2), np.float32)
    wanted = layerops.reduce_sum(X, [1, 2]).get()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        layerops.reduce_sum(X, [1, 2], out=Y)
        graph = stream.end_capture()
        sevens = cupy.empty(1 << 16, np.int32)  # as large as a block of scratch memory
        sevens[...] = 7
        graph.launch()
        assert_array_equal(sevens.get(), 7)
        assert_array_equal(Y.get(), wanted)


class Stranger:
    """An array of a library that layerops knows nothing of."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class StrangerWithNamespace(Stranger):
    def __array_namespace__(self):
        return SimpleNamespace(from_dlpack=StrangerWithNamespace)


@pytest.mark.parametrize("kind", [Stranger, StrangerWithNamespace])
def test_any_producers_gpu_arrays_give_results_on_the_gpu(cupy, kind):
    Y = layerops.affine(kind(cupy.asarray(ROWS)), [[1, 1]], [0.5])
    Y, which = layerops.reduce_max(Y, [2, 1])
    assert Y.__dlpack_device__() == which.__dlpack_device__() == (2, 0)
    assert isinstance(Y, Stranger) == (kind is StrangerWithNamespace)
    dX = layerops.reduce_max_backward(Y, which, [2, 1], out=cupy.empty((3, 1), np.float32))
    assert_array_equal(dX.get(), [[0], [1.5], [-0.5]])


def test_integers_may_stay_on_the_cpu_in_a_traced_graph():
    with torch._subclasses.FakeTensorMode():
        Y = layerops.torch.reduce_sum(torch.empty(3, 2, device="cuda"), torch.tensor([1, 2]))
    assert (Y.device.type, Y.shape) == ("cuda", (2, 2))


def test_autograd_takes_the_backward_that_trusts_its_forward():
    X = torch.randn(4, 3, requires_grad=True)
    with torch.profiler.profile() as profile:
        layerops.torch.maxout(X)[0].sum().backward()
    ours = {event.name for event in profile.events() if event.name.startswith("layerops::")}
    assert ours == {"layerops::maxout", "layerops::_maxout_backward"}


def test_the_gpu_backend_is_registered():
    ops = get_ops("layerops_cuda")
    assert isinstance(ops, CupyOps)
    assert type(ops).mish is layerops.thinc.LayerOps.mish


@pytest.mark.gpu
def test_cupy_arrays_on_a_stream():
    import cupy

    with cupy.cuda.Stream(non_blocking=True):
        check_arrays(cupy.asarray, cupy.asnumpy)


@pytest.mark.gpu
def test_torch_tensors():
    with torch.cuda.stream(torch.cuda.Stream()):
        check_arrays(
            lambda array: torch.tensor(array, device="cuda"), lambda tensor: tensor.cpu().numpy()
        )


@pytest.mark.gpu
@pytest.mark.parametrize("api", ["layerops", "layerops.torch"])
def test_work_waits_its_turn_on_the_callers_stream(api):
    relu = layerops.relu if api == "layerops" else layerops.torch.relu
    with torch.cuda.stream(torch.cuda.Stream()):
        X = torch.zeros(1 << 20, device="cuda")
        torch.cuda._sleep(10**8)
        assert relu(X.add_(1)).min() == 1


@pytest.mark.gpu
def test_scatter_repeats_bit_for_bit():
    dY, ids = torch.randn(100_000, 96, device="cuda"), torch.randint(50, (100_000,), device="cuda")
    first = layerops.hash_embed_backward(dY, ids, 1000)
    assert all(torch.equal(layerops.hash_embed_backward(dY, ids, 1000), first) for _ in range(10))


@pytest.mark.gpu
def test_pytorchs_graphs_capture_checked_calls():
    def loss(X, lengths):
        return layerops.torch.reduce_max(X, lengths)[0].square().sum()

    compiled = torch.compile(loss, mode="reduce-overhead", fullgraph=True)
    X, lengths = torch.randn(5, 8, device="cuda", requires_grad=True), torch.tensor([2, 3]).cuda()
    for _ in range(4):  # it warms up, records and replays
        torch.compiler.cudagraph_mark_step_begin()
        found, wanted = (torch.autograd.grad(f(X, lengths), X)[0].clone() for f in (compiled, loss))
        torch.testing.assert_close(found, wanted)
    torch.compiler.cudagraph_mark_step_begin()
    compiled(X, lengths + 1)
    torch.cuda.synchronize()
    with pytest.raises(IndexError, match="lengths add up to 7"):
        layerops.torch.relu(X)


@pytest.mark.gpu
def test_pytorch_lends_scratch_and_its_tf32_setting():
    X = torch.full((512, 512), 1 + 2**-14, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    assert layerops.torch.affine(X, X)[0, 0] > 512
    assert torch.cuda.max_memory_allocated() >= torch.cuda.memory_allocated() + (4 << 20)
    torch.set_float32_matmul_precision("high")
    try:
        assert layerops.torch.affine(X, X)[0, 0] == 512
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.gpu
def test_jax_arrays_give_results_on_the_gpu(python):
    code = """import jax.numpy as jnp, layerops
Y = layerops.reduce_sum(X := jnp.ones((3, 2)), [1, 2])
print(Y.device == X.device, Y.device.platform, Y.tolist())"""
    shown = python("-c", code, XLA_PYTHON_CLIENT_PREALLOCATE="false").stdout
    assert shown == "True gpu [[1.0, 1.0], [2.0, 2.0]]\n"


def run_checks(python, name):
    plugins = Path(__file__).with_name("plugins")
    path = os.pathsep.join(map(str, [plugins / "without_torch", plugins]))
    options = "-q", "--noconftest", "-p", "no:cacheprovider"
    python("-m", "pytest", *options, plugins / name, PYTHONPATH=path, EMULATOR_CARD="h100")


def test_spacy_stays_on_the_gpu(cupy, python):
    run_checks(python, "spacy_gpu_checks.py")


@pytest.mark.parametrize(
    "cupy", [pytest.param("emulated", marks=pytest.mark.emulated)], indirect=True
)
def test_launches_waits_and_memory(cupy, python):
    run_checks(python, "gpu_cost_checks.py")
