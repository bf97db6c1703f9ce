"""Python runs this as it starts, in every process under `layerops run`.

It imports only what Python has already. The package would bring in NumPy, whose settings the
program may have yet to make.
"""

import os
import sys


def _start() -> None:
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    imports = type(sys)("_layerops_imports")
    with open(os.path.join(os.path.dirname(folder), "_imports.py"), "rb") as source:
        exec(compile(source.read(), source.name, "exec"), vars(imports))
    if imports.find_spec("layerops"):  # a child may be another Python
        imports.enable_on_import()
    if imports.find_spec(__name__):  # which this file has hidden
        del sys.modules[__name__]
        __import__(__name__)


_start()
