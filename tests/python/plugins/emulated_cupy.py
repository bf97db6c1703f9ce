"""A stand-in for CuPy, over NumPy arrays that claim to be on a GPU of the emulator.

It refuses what CuPy refuses, such as mixing its arrays with NumPy's, and counts each time that the
host would have to wait for a value.
"""

import collections
import ctypes
import functools
import math
import os
import sys
import weakref
from types import SimpleNamespace

import numpy as np

CUDA = 2
RELAXED_CAPTURE = 2
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
seen = SimpleNamespace(copies_back=0, allocations=0)
current_devices = [0]
free_blocks = collections.deque(maxlen=1)


class Counts(ctypes.Structure):
    """tests/cuda/emulator/counts.h"""

    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in (
            "launches",
            "uploads",
            "waits",
            "pool_allocations",
            "products",
            "tensor_core_products",
            "upper_factorizations",
            "batched_factorizations",
            "devices_with_context",
            "most_blocks",
        )
    )


@functools.cache
def emulator():
    return ctypes.CDLL(
        os.path.join(os.path.dirname(os.environ["LAYEROPS_EMULATOR"]), "libemulator.so")
    )


def emulator_counts():
    return Counts.in_dll(emulator(), "emulator_seen")


def cost_of(work):
    """What the emulator and this module saw during the work."""

    def now():
        return {name: getattr(emulator_counts(), name) for name, _ in Counts._fields_} | vars(seen)

    before = now()
    work()
    return SimpleNamespace(**{name: count - before[name] for name, count in now().items()})


def as_gpu_capsule(array, device, max_version=None):
    capsule = array.__dlpack__(max_version=max_version)
    tensor = (
        capsule_pointer(capsule, b"dltensor_versioned") + 32
        if max_version
        else capsule_pointer(capsule, b"dltensor")
    )
    (ctypes.c_int * 2).from_address(tensor + 8)[:] = CUDA, device
    strides = ctypes.POINTER(ctypes.c_uint64).from_address(tensor + 32)
    for axis, stride in enumerate(array.strides if strides else ()):
        strides[axis] = stride % 2**64 // array.itemsize  # as CuPy 14.2 has negative ones
    return capsule


class Device:
    def __init__(self, id=None):
        self.id = current_devices[-1] if id is None else id

    def __enter__(self):
        current_devices.append(self.id)

    def __exit__(self, *_):
        current_devices.pop()

    def use(self):
        current_devices[-1] = self.id


def _wrap(x, device=None):
    if isinstance(x, list | tuple):
        return type(x)(_wrap(item, device) for item in x)
    if not isinstance(x, np.ndarray | np.generic):
        return x
    array = object.__new__(ndarray)
    array.host, array.device = np.asarray(x), device or Device()
    return array


def _unwrap(x, takes_numpy=False):
    if isinstance(x, list | tuple):
        return type(x)(_unwrap(item, takes_numpy) for item in x)
    if isinstance(x, np.ndarray) and not takes_numpy:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return x.host if isinstance(x, ndarray) else x


def _on_gpu(function):
    def call(*args, **options):
        return _wrap(function(*_unwrap(args), **{name: _unwrap(x) for name, x in options.items()}))

    return call


def _index(key):
    """The size of what a mask selects is known only after a wait."""
    for part in key if isinstance(key, tuple) else [key]:
        seen.copies_back += isinstance(part, ndarray) and part.dtype == bool
    return _unwrap(key, takes_numpy=True)


def _from_pool(n_bytes):
    """Like CuPy's pool, it hands a freed block out again though a captured graph uses it."""
    block = free_blocks.pop() if free_blocks else None
    if block is None or len(block) < n_bytes:
        room = np.empty(n_bytes + 64, np.uint8)
        block = memoryview(room[-room.ctypes.data % 64 :][:n_bytes])
    lent = np.frombuffer(block, np.uint8)
    weakref.finalize(lent, free_blocks.append, block)
    return lent[:n_bytes]


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, shape, dtype=float, order="C"):
        seen.allocations += 1
        n_bytes = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
        self.host, self.device = _from_pool(n_bytes).view(dtype).reshape(shape), Device()

    def __dlpack_device__(self):
        return CUDA, self.device.id

    def __dlpack__(self, *, stream, max_version=None):
        assert stream in (1, -1)
        return as_gpu_capsule(self.host, self.device.id, max_version)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *args, **options):
        result = _on_gpu(getattr(ufunc, method))(*args, **options)
        return options["out"][0] if "out" in options else result

    def __array_function__(self, function, types, args, options):
        return _on_gpu(function)(*args, **options)

    def __getattr__(self, name):
        if name.startswith("_") or name == "host":
            raise AttributeError(name)
        found = getattr(self.host, name)
        return _on_gpu(found) if callable(found) else _wrap(found, self.device)

    def __len__(self):
        return len(self.host)

    def __getitem__(self, key):
        return _wrap(self.host[_index(key)], self.device)

    def __setitem__(self, key, value):
        self.host[_index(key)] = _unwrap(value)

    def get(self, stream=None):
        seen.copies_back += 1
        return self.host.copy()

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())


def empty(shape, dtype=float):
    return ndarray(shape, dtype)


def array(values, dtype=None, **_):
    return _wrap(np.array(_unwrap(values, takes_numpy=True), dtype))


def asarray(values, dtype=None, **_):
    return (
        _wrap(np.asarray(values.host, dtype), values.device)
        if isinstance(values, ndarray)
        else array(values, dtype)
    )


def split(values, sections, axis=0):
    return _wrap(np.split(values.host, sections, axis))


def asnumpy(values):
    return values.get()


def get_array_module(*arrays):
    return sys.modules[__name__] if any(isinstance(x, ndarray) for x in arrays) else np


def __getattr__(name):
    if name.startswith("_"):
        raise AttributeError(name)
    found = getattr(np, name)
    return _on_gpu(found) if callable(found) and not isinstance(found, type) else found


class Stream:
    ptr = 0

    def __init__(self, **_):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def synchronize(self):
        pass

    def begin_capture(self):
        assert emulator().cudaStreamBeginCapture(None, RELAXED_CAPTURE) == 0

    def end_capture(self):
        graph = ctypes.c_void_p()
        assert emulator().cudaStreamEndCapture(None, ctypes.byref(graph)) == 0
        return SimpleNamespace(launch=lambda: emulator().cudaGraphLaunch(graph, None))


def _kernel_of_thincs(*_, **__):
    return None  # so a test fails if one of them is needed


__version__ = "14.2.0"
RawModule = RawKernel = ElementwiseKernel = ReductionKernel = _kernel_of_thincs
cublas = SimpleNamespace(nrm2=_on_gpu(np.linalg.norm))
random = SimpleNamespace(seed=lambda _: None, uniform=_on_gpu(np.random.default_rng(0).uniform))
cuda = SimpleNamespace(
    get_current_stream=Stream,
    Stream=Stream,
    Device=Device,
    device=SimpleNamespace(Device=Device),
    stream=SimpleNamespace(Stream=Stream),
    runtime=SimpleNamespace(getDevice=lambda: current_devices[-1], getDeviceCount=lambda: 2),
)


def install():
    """Before thinc is imported."""
    parts = {
        "cupy.cublas": cublas,
        "cupy.random": random,
        "cupy.cuda": cuda,
        "cupy.cuda.stream": cuda.stream,
    }
    sys.modules.update(parts, cupy=sys.modules[__name__], cupyx=SimpleNamespace())
    os.environ["LAYEROPS_CUDA_MODULE"] = os.environ["LAYEROPS_EMULATOR"]
