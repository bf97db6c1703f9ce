"""Lets threadpoolctl, where it is installed, see and limit the pool."""

import contextlib

from . import _core

with contextlib.suppress(ImportError):
    from threadpoolctl import LibController, register

    class Controller(LibController):
        user_api = internal_api = "layerops"
        filename_prefixes = ("liblayerops.",)
        check_symbols = ("lops_set_num_threads",)

        def get_num_threads(self) -> int:
            return _core.get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            self.dynlib.lops_set_num_threads(
                num_threads
            )  # like the others, it ignores a bad number

        def get_version(self) -> str:
            return _core.version

    register(Controller)
