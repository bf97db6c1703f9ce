"""As much of CuPy as layerops asks for, over NumPy arrays that claim to be on cuda:0."""

import contextlib
import ctypes
from types import SimpleNamespace

import numpy as np

CUDA = 2
DEVICE_OFFSET = 40  # of dl_tensor.device in a DLManagedTensorVersioned
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class ndarray:
    device = contextlib.nullcontext()

    def __init__(self, host):
        self.host, self.dtype = host, host.dtype

    def __dlpack_device__(self):
        return CUDA, 0

    def __dlpack__(self, *, stream, max_version):
        assert stream == 1
        capsule = self.host.__dlpack__(max_version=max_version)
        ctypes.c_int.from_address(
            capsule_pointer(capsule, b"dltensor_versioned") + DEVICE_OFFSET
        ).value = CUDA
        return capsule


cuda = SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=0))


def empty(shape, dtype):
    return ndarray(np.empty(shape, dtype))


def asarray(values, dtype=None):
    return ndarray(np.array(values, dtype))


def asnumpy(array):
    return array.host
