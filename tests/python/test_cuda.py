"""CUDA from Python: on the emulator anywhere, and with `make test-gpu` on a GPU."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from gpu_checks import check_arrays
from thinc.api import CupyOps, get_ops

import layerops
from layerops._compare.differences import count_differences
from layerops._compare.sample import sample_docs, train_sample_pipeline
from layerops.thinc import LayerOpsCuda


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


def test_cupy_arrays(cupy):
    check_arrays(cupy.asarray, cupy.asnumpy)


def test_the_gpu_backend_is_registered():
    ops = get_ops("layerops_cuda")
    assert isinstance(ops, CupyOps)
    assert type(ops).maxout is layerops.thinc.LayerOps.maxout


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
def test_a_pipeline_on_the_gpu():
    from thinc.api import use_ops

    import spacy

    trained, texts = train_sample_pipeline(), [doc.text for doc in sample_docs(50, 5)]
    with use_ops("cupy"):
        nlp = spacy.util.load_model_from_config(trained.config).from_bytes(trained.to_bytes())
        stock = list(nlp.pipe(texts))
        fast = list(layerops.spacy.accelerate(nlp).pipe(texts))
    assert type(nlp.get_pipe("tok2vec").model.ops) is LayerOpsCuda
    assert layerops.spacy.report(nlp)["tok2vec"]["encoder block"] == 5
    assert count_differences(stock, fast).total() == 0
    np.testing.assert_allclose(fast[0].tensor.get(), stock[0].tensor.get(), atol=1e-4)
