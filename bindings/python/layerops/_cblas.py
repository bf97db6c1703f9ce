"""thinc's table of C BLAS functions, filled with ours."""

import ctypes
import functools
import warnings
from typing import Any

from thinc.backends import cblas

from . import _core

# Cython names each exported function's capsule by its C type, so a changed one is not found.
_TABLE = "struct __pyx_obj_5thinc_8backends_5cblas_CBlas *"
_POINTER = "__pyx_t_5thinc_8backends_5cblas_{}_ptr"
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _exported(name: str, signature: str, *c_types: Any) -> Any:
    return ctypes.PYFUNCTYPE(*c_types)(
        _capsule_pointer(cblas.__pyx_capi__[name], signature.encode())
    )


def _setter(name: str) -> Any:
    return _exported(
        f"set_{name}",
        f"void ({_TABLE}, {_POINTER.format(name)})",
        None,
        ctypes.py_object,
        ctypes.c_void_p,
    )


@functools.cache  # a CBlas cannot be pickled, so no backend may hold one
def layerops_cblas() -> Any:
    table = cblas.CBlas()
    try:
        get_sgemm = _exported(
            "sgemm", f"{_POINTER.format('sgemm')} ({_TABLE})", ctypes.c_void_p, ctypes.py_object
        )
        set_sgemm, set_saxpy = _setter("sgemm"), _setter("saxpy")
    except (AttributeError, KeyError, ValueError):
        warnings.warn(
            "layerops: this thinc's BLAS hooks differ, so the parser's loop stays on thinc's BLAS",
            stacklevel=2,
        )
        return table
    sgemm, saxpy = _core.parser_blas(get_sgemm(table))
    set_sgemm(table, sgemm)
    set_saxpy(table, saxpy)
    return table
