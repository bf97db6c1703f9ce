"""Python runs this as it starts, in every process under `layerops run`.

It imports nothing heavy, not even NumPy, whose settings the program may have yet to make.
"""

import importlib.util
import os
import sys


def _enable(folder: str) -> None:
    path = os.path.join(os.path.dirname(folder), "_imports.py")
    spec = importlib.util.spec_from_file_location("_layerops_imports", path)
    assert spec
    assert spec.loader
    spec.loader.exec_module(imports := importlib.util.module_from_spec(spec))
    imports.enable_on_import()


def _start() -> None:
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    if importlib.util.find_spec("layerops"):  # a child may be another Python
        _enable(folder)
    # This file has hidden any other of its name.
    ours = sys.modules.pop(__name__)
    if importlib.util.find_spec(__name__):
        importlib.import_module(__name__)
    else:
        sys.modules[__name__] = ours


_start()
