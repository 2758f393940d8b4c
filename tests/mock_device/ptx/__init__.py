"""Translates PTX, the assembly language that NVIDIA's compilers emit, into C.

An instruction that is not known raises `NotImplementedError` with its text. Meanings follow
NVIDIA's "Parallel Thread Execution ISA".
"""

from tests.mock_device.ptx.program import Entry, translate

__all__ = ["Entry", "translate"]
