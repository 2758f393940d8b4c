"""Ways to run torch on a CPU that show what would go wrong on a GPU."""

import contextlib

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_WIDE_UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)
# All that every supported release does with those dtypes, on a GPU too, beside views.
_COPIES = {"_to_copy", "copy_", "clone", "empty", "empty_like", "_unsafe_view", "is_pinned"}
_NOT_DETERMINISTIC = {"bincount", "histc", "median", "put_", "cumsum", "cumsum_"}


@contextlib.contextmanager
def deterministic():
    before = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("error")
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(before)


class GpuRules(TorchDispatchMode):
    """Fails an operation that a GPU lacks, rounds otherwise, or refuses in deterministic mode."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        result = operation(*args, **(kwargs or {}))
        taken, given = (
            {leaf.dtype for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)}
            for tree in (args, result)
        )
        has_floats = any(dtype.is_floating_point for dtype in taken | given)
        if taken and not (operation.is_view or name in _COPIES):
            assert taken.isdisjoint(_WIDE_UNSIGNED), f"{name} of unsigned integers"
            assert torch.float32 not in given - taken, f"{name} falls back to float32"
        assert not (has_floats and name in _NOT_DETERMINISTIC), f"{name} of floats"
        assert name not in ("reciprocal", "mean"), "a division that rounds twice"
        if name in ("div", "div_"):
            assert isinstance(args[1], torch.Tensor), "a division that rounds twice"
        return result
