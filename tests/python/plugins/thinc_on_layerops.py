"""A pytest plugin that makes thinc's own tests take LayerOps wherever they ask for NumpyOps."""

import thinc.api
import thinc.backends

from layerops.thinc import LayerOps


class NumpyOps(LayerOps):
    name = "numpy"


thinc.api.NumpyOps = thinc.backends.NumpyOps = NumpyOps
thinc.api.registry.ops.register("NumpyOps", func=NumpyOps)
thinc.api.set_current_ops(NumpyOps())


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true")  # thinc's conftest is found too late to add it


def pytest_report_header():
    return f"backend: {type(thinc.api.get_ops('cpu')).__mro__[1].__name__}"
