"""Introduces PyTorch to the extension, and holds every use of its private names."""

import contextlib
import ctypes
import functools
import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.autograd import forward_ad

from .. import _core
from .._libraries import RESULT_DTYPES, torch_allows_tf32

# PyTorch's stable C functions. Those for threads came with 2.10, and to_pyobject with 2.14.
SHIMS = (
    "torch_parallel_for",
    "torch_get_num_threads",
    "aoti_torch_empty_strided",
    "torch_tensor_to_pyobject",
    "aoti_torch_delete_tensor_object",
    "aoti_torch_get_data_ptr",
    "aoti_torch_device_type_cpu",
    *(f"aoti_torch_dtype_{name}" for name in RESULT_DTYPES),
)


def _shim_addresses() -> bytes:
    names = {"win32": "torch_cpu.dll", "darwin": "libtorch_cpu.dylib"}
    path = Path(torch.__file__).with_name("lib") / names.get(sys.platform, "libtorch_cpu.so")
    try:
        library = ctypes.CDLL(str(path))
    except OSError:
        return b""
    functions = (getattr(library, name, 0) for name in SHIMS)
    return b"".join(bytes(ctypes.cast(function, ctypes.c_void_p)) for function in functions)


def _watchers() -> tuple[Any, ...]:
    """What must see a call if it is active: a function that tells, and its answer when it is not.

    These are private. Without any one of them, every call takes the dispatcher. The extension
    expects the transforms first.
    """
    try:
        answers = {
            torch._C._are_functorch_transforms_active: False,
            torch._C._len_torch_dispatch_stack: 0,
            torch._C._len_torch_function_stack: 0,
            torch._C._get_tracing_state: None,
            torch._C._autograd._profiler_enabled: False,
            functools.partial(vars(forward_ad).get, "_current_level"): -1,
        }
    except AttributeError:
        return bool, True
    return tuple(itertools.chain(*answers.items()))


_core.meet_torch(
    tensor_type=torch.Tensor,
    parameter_type=torch.nn.Parameter,
    is_neg=torch.Tensor.is_neg,
    new_empty_strided=torch.Tensor.new_empty_strided,
    requires_grad="requires_grad",
    is_grad_enabled=torch.is_grad_enabled,
    get_num_threads=torch.get_num_threads,
    dtype_keywords=tuple({"dtype": getattr(torch, name)} for name in RESULT_DTYPES),
    to_dlpack=torch.utils.dlpack.to_dlpack,
    current_stream=lambda device: torch.cuda.current_stream(device).cuda_stream,
    allows_tf32=torch_allows_tf32,
    is_autocasting=getattr(torch._C, "_is_any_autocast_enabled", lambda: True),
    watchers=_watchers(),
    exchange=getattr(torch.Tensor, "__dlpack_c_exchange_api__", None),
    shims=_shim_addresses(),
)


def _check_info(info: torch.Tensor, function: str) -> None:
    if check := getattr(torch, "_linalg_check_errors", None):
        check(info, function, is_matrix=info.ndim == 0)


_core.meet_torch_linalg(
    factor_and_info=torch.return_types.linalg_cholesky_ex,
    check_info=_check_info,
    has_mkl=torch.backends.mkl.is_available(),
)
# Where PyTorch defines the functions of `torch.linalg` and of `torch`, and a tensor's methods.
LINALG, FUNCTIONS, METHODS = (
    getattr(torch._C, name, None) for name in ("_linalg", "_VariableFunctionsClass", "TensorBase")
)


def bare_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """`apply` without its Python, which is for transforms and costs as much as a small call."""
    return super(torch.autograd.Function, function).apply  # type: ignore[no-any-return]


def keys_below(key: Any) -> Any:
    """The dispatch keys that come after this one. A set's bits are in the order of priority."""
    return torch.DispatchKeySet.from_raw_repr(torch.DispatchKeySet(key).raw_repr() - 1)


BELOW_AUTOGRAD = keys_below(torch.DispatchKey.AutogradOther)


@contextlib.contextmanager
def forward_mode() -> Iterator[None]:
    """Turns it on again inside a Function's jvp. Leaving inference mode is the public way."""
    records = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(records):
        yield


def keep_even_if_unused(op: Any) -> None:
    torch.fx.node.has_side_effect(op)
    if torch.__version__ < "2.16":  # whose Inductor may heed only an effect
        with contextlib.suppress(ImportError, AttributeError):
            from torch._higher_order_ops.effects import _EffectType, _register_effectful_op

            _register_effectful_op(op, _EffectType.ORDERED)
            torch.fx.node.has_side_effect(torch.ops.prims._sink_tokens.default)  # where effects end
            if torch.Tag.cudagraph_unsafe in op.tags:  # 2.11 does not look inside an effect for it
                from torch._inductor import config

                config.custom_should_partition_ops.append(op.name())


def never_compiled(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """After a graph break, Dynamo traces any Python that runs, even inside the dispatcher.

    The public way to stop it imports the compiler, which takes a second, and slows every call.
    """
    try:
        frames = torch._C._dynamo.eval_frame
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(kernel.__code__, frames._FrameExecStrategy(skip, skip))
    except AttributeError:
        return torch.compiler.disable(kernel)  # type: ignore[no-any-return]
    return kernel


def has_dual_level() -> bool:
    return bool(getattr(forward_ad, "_current_level", 0) >= 0)


is_transformed: Callable[[], bool] = getattr(
    torch._C, "_are_functorch_transforms_active", lambda: True
)


def is_mapped(x: torch.Tensor) -> bool:
    """Whether it has a value for each sample of a `vmap`. The compiler can only say that it may."""
    return is_transformed() and (
        torch.compiler.is_compiling() or torch.func.debug_unwrap(x).ndim > x.ndim
    )


def jagged_options(X: Any) -> dict[str, Any]:
    """What `nested_tensor_from_jagged` needs, but for the values, to make one like X."""
    return {
        "offsets": X.offsets(),
        "lengths": X.lengths(),
        "jagged_dim": X._ragged_idx,
        "min_seqlen": X._maybe_min_seqlen,
        "max_seqlen": X._maybe_max_seqlen,
    }


assert_in_graph: Callable[[torch.Tensor, str], None] = torch._assert_async
