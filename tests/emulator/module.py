"""The `cupy` module as the backend gets it: the real one, except for how kernels are built."""

import cupy as real

from tests.emulator import launch


class _Overlay:
    def __init__(self, module, **replaced):
        vars(self).update(replaced, _module=module)

    def __getattr__(self, name):
        return getattr(self._module, name)


_driver = _Overlay(real.cuda.driver, occupancyMaxActiveBlocksPerMultiprocessor=launch.occupancy)
cupy = _Overlay(real, RawModule=launch.RawModule, cuda=_Overlay(real.cuda, driver=_driver))
