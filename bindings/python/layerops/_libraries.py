"""What differs between array libraries: lending an array, making one, and the current stream."""

import functools
import os
import sys
from typing import Any

import numpy as np

from . import _core
from ._table import FLOAT_DTYPES

DLPACK_VERSION = (1, 0)
CUDA, CUDA_MANAGED = 2, 13  # DLPack's kinds of device
RESULT_DTYPES = (*FLOAT_DTYPES, "int32", "int64")  # by lops_dtype
# Before DLPack 1.0 an export cannot say that it is read-only, and these libraries' arrays all are.
IMMUTABLE_LIBRARIES = ("jax", "jaxlib", "tensorflow", "pyarrow")
# The least sizes that round to infinity.
OVERFLOW = {"float16": 65520.0, "bfloat16": 2.0**128 - 2.0**119, "float32": 2.0**128 - 2.0**103}


def torch_allows_tf32() -> bool:
    matmul = sys.modules["torch"].backends.cuda.matmul
    try:
        return bool(matmul.fp32_precision == "tf32")
    except AttributeError:  # before PyTorch 2.9
        return bool(matmul.allow_tf32)


def torch_dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


class GpuArray:
    """GPU memory of our own. Whatever writes to it has finished before anyone else sees it."""

    def __init__(
        self, device: int, shape: tuple[int, ...], dtype: str, values: bytes | None = None
    ) -> None:
        self._device, self._owner = device, _core.new_gpu_tensor(device, shape, dtype, values)

    def __dlpack_device__(self) -> tuple[int, int]:
        return CUDA, self._device

    def __dlpack__(self, *, dl_device: Any = None, copy: bool | None = None, **options: Any) -> Any:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("layerops exports its GPU memory only as it is, without a copy")
        return _core.export_gpu_tensor(self._owner)


class Library:
    """Any DLPack producer. `like` is the array whose device new ones are put on."""

    # Whether GPU memory that is dropped is reused only by later work on `stream()`.
    orders_memory = False

    def __init__(self, like: Any) -> None:
        self.like = like

    def gpu(self) -> int | None:
        """The number of the CUDA device, or None if it is on none."""
        kind, number = self.like.__dlpack_device__()
        return int(number) if kind in (CUDA, CUDA_MANAGED) else None

    def stream(self) -> int:
        return 0

    def allows_tf32(self) -> bool:
        return False

    def dtype_name(self, array: Any) -> str:
        return _core.dtype_of(self.lend(array, None))

    def is_immutable(self, array: Any) -> bool:
        return any(
            kind.__module__.partition(".")[0] in IMMUTABLE_LIBRARIES for kind in type(array).__mro__
        )

    def readable(self, array: Any) -> Any:
        """The same values in a form that can be lent."""
        return array

    def lend(self, array: Any, stream: int | None) -> Any:
        """A plain NumPy array or a DLPack capsule, for work on a stream; None is this library's."""
        # DLPack spells CUDA's default stream as 1, and wants no stream for the CPU.
        options = (
            {"stream": (self.stream() if stream is None else stream) or 1}
            if self.gpu() is not None
            else {}
        )
        try:
            return array.__dlpack__(max_version=DLPACK_VERSION, **options)
        except (TypeError, NotImplementedError):  # a producer from before DLPack 1.0
            return array.__dlpack__(**options)

    def write_back(self, array: Any, lent: Any) -> None:
        """Completes a write to `readable(array)`, which is given as `lent`."""

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        device = self.gpu()
        return np.empty(shape, dtype) if device is None else GpuArray(device, shape, dtype)

    def from_numpy(self, array: np.ndarray[Any, Any], dtype: str) -> Any:
        device, array = self.gpu(), array.astype(dtype)
        return array if device is None else GpuArray(device, array.shape, dtype, array.tobytes())

    def finish(self, result: Any) -> Any:
        """A result made by `empty`, in the library's own form. Its arrays may be immutable."""
        if not hasattr(self.like, "__array_namespace__"):
            return result
        namespace = self.like.__array_namespace__()
        if (
            isinstance(result, np.ndarray) and result.dtype.name == "bfloat16"
        ):  # which NumPy cannot export
            return namespace.asarray(result, device=self.like.device)
        return namespace.from_dlpack(result)


class NumPy(Library):
    def gpu(self) -> None:
        return None

    def dtype_name(self, array: Any) -> str:
        return str(array.dtype.name)

    def readable(self, array: Any) -> Any:
        if isinstance(array, np.ma.MaskedArray):
            raise TypeError("is a masked array, whose mask would be ignored")
        array = np.asarray(array)
        if array.dtype.kind not in "biufc" and array.dtype.name != "bfloat16":
            raise TypeError(f"must hold numbers, but holds {array.dtype}")
        if array.dtype.isnative and not any(stride % array.itemsize for stride in array.strides):
            return array
        copy = array.astype(array.dtype.newbyteorder("="), order="C")
        copy.flags.writeable = array.flags.writeable
        return copy

    def lend(self, array: Any, stream: int | None) -> Any:
        return array

    def write_back(self, array: Any, lent: Any) -> None:
        if not np.may_share_memory(array, lent):
            array[...] = lent

    def finish(self, result: Any) -> Any:
        return result


class Torch(Library):
    orders_memory = True

    def __init__(self, like: Any) -> None:
        super().__init__(like)
        self.torch = sys.modules["torch"]

    def gpu(self) -> int | None:
        return self.like.device.index if self.like.is_cuda else None

    def stream(self) -> int:
        return (
            self.torch.cuda.current_stream(self.like.device).cuda_stream if self.like.is_cuda else 0
        )

    def allows_tf32(self) -> bool:
        return torch_allows_tf32()

    def dtype_name(self, array: Any) -> str:
        return torch_dtype_name(array.dtype)

    def readable(self, array: Any) -> Any:
        if array.requires_grad and self.torch.is_grad_enabled():
            raise TypeError(
                "requires a gradient, which this call would cut off: "
                "detach it, or give it to layerops.torch as a whole tensor and without out"
            )
        if self.torch.autograd.forward_ad.unpack_dual(array).tangent is not None:
            raise TypeError("has a tangent, which this call would drop: use layerops.torch")
        return array.detach().resolve_neg()  # DLPack has no place for a pending negation

    def lend(self, array: Any, stream: int | None) -> Any:
        if stream is None:  # no other stream to wait for, so spare the checks of __dlpack__
            return self.torch.utils.dlpack.to_dlpack(array)
        return super().lend(array, stream)

    def write_back(self, array: Any, lent: Any) -> None:
        if array.is_neg():
            array.copy_(lent)
        elif not array.is_inference():  # lets autograd notice if it saved the old values
            self.torch.autograd.graph.increment_version(array)

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        return self.torch.empty(shape, dtype=getattr(self.torch, dtype), device=self.like.device)

    def from_numpy(self, array: np.ndarray[Any, Any], dtype: str) -> Any:
        return self.torch.from_numpy(array).to(self.like.device, getattr(self.torch, dtype))

    def finish(self, result: Any) -> Any:
        return result


@functools.cache
def _meet_cupy(cupy: Any) -> bool:
    """Lets the extension take CuPy's arrays itself from now on. Returns whether TF32 is on."""
    allows_tf32 = os.environ.get("CUPY_TF32", "0") == "1"
    _core.meet_cupy(
        cupy.ndarray,
        cupy.ndarray.__dlpack__,
        {"stream": -1},  # our work goes on CuPy's own stream, so there is nothing to wait for
        tuple(name if name == "bfloat16" else np.dtype(name) for name in RESULT_DTYPES),
        cupy.cuda.runtime.getDevice,
        cupy.cuda.get_current_stream,
        "ptr",
        allows_tf32,
    )
    return allows_tf32


class CuPy(Library):
    orders_memory = True

    def __init__(self, like: Any) -> None:
        super().__init__(like)
        self.cupy = sys.modules["cupy"]
        self._allows_tf32 = _meet_cupy(self.cupy)

    def allows_tf32(self) -> bool:
        return self._allows_tf32

    def stream(self) -> int:
        with self.like.device:
            return int(self.cupy.cuda.get_current_stream().ptr)

    def dtype_name(self, array: Any) -> str:
        return str(array.dtype.name)

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        with self.like.device:
            return self.cupy.empty(shape, dtype)

    def from_numpy(self, array: np.ndarray[Any, Any], dtype: str) -> Any:
        with self.like.device:
            return self.cupy.asarray(array, dtype)

    def finish(self, result: Any) -> Any:
        return result


class Jax(Library):
    def finish(self, result: Any) -> Any:
        """Without `jax_enable_x64`, JAX narrows a 64-bit result, whatever becomes of its values."""
        array, own = super().finish(result), (library_of(result) or self).dtype_name(result)
        if array.dtype.name != own:
            jax = sys.modules["jax"]
            with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True):
                values = np.asarray(super().finish(result))
            if not _fits(values, array.dtype):
                raise ValueError(
                    f"has values that {array.dtype} cannot hold, and JAX has no {own} "
                    "without jax_enable_x64"
                )
        return array


def _fits(values: Any, dtype: Any) -> bool:
    """Floats may be rounded, and lose what is small beside the largest."""
    if dtype.kind != "f":
        return np.array_equal(values.astype(dtype), values)
    largest = largest_finite(values)
    return not largest or float(np.finfo(dtype).tiny) <= largest < OVERFLOW[dtype.name]


def largest_finite(values: Any) -> float:
    return float(np.abs(values, dtype=float).max(where=np.isfinite(values), initial=0))


def refuse_tracer(value: Any, subject: str = "") -> None:
    """JAX's transformations pass stand-ins that have no memory to lend."""
    if "jax.core" in sys.modules and isinstance(value, sys.modules["jax.core"].Tracer):
        raise TypeError(
            f"{subject}is traced by JAX, but jit, grad and vmap are not supported: "
            "call layerops outside them"
        )


def library_of(array: Any) -> Library | None:
    """None for what is no array, such as a list."""
    if isinstance(array, (np.ndarray, np.generic)):
        return NumPy(array)
    if "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor):
        return Torch(array)
    if "cupy" in sys.modules and isinstance(array, sys.modules["cupy"].ndarray):
        return CuPy(array)
    if "jax" in sys.modules and isinstance(array, sys.modules["jax"].Array):
        return Jax(array)
    return Library(array) if hasattr(array, "__dlpack__") else None
