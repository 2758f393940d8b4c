import pytest
import torch

from gpuauc.torch import BinaryAUROC
from tests.interrupts import assert_whole_or_not_at_all

FIRST, SECOND, LAST = (
    (torch.rand(9, generator=torch.Generator().manual_seed(seed)), torch.arange(9) % 2)
    for seed in range(3)
)
CHANGES = {
    "update": lambda metric, _: metric.update(*SECOND),
    "forward": lambda metric, _: metric(*SECOND),
    "merge": lambda metric, other: metric.merge_state(other),
    "load": lambda metric, other: metric.load_state_dict(other.state_dict()),
    "reset": lambda metric, _: metric.reset(),
}


@pytest.mark.parametrize(
    ("change", "thresholds"), [*((name, None) for name in CHANGES), ("update", 50)]
)
def test_a_change_is_whole_or_not_at_all(change, thresholds):
    def make(batch=FIRST):
        metric = BinaryAUROC(thresholds=thresholds, backend="numpy")
        metric.persistent(True)
        metric.update(*batch)
        if change in ("merge", "load"):
            metric.compute()  # A cached result must not outlive its rows.
        return metric

    def observe(metric):
        seen = int(metric.seen)
        if not seen:
            metric.update(*LAST)
        return seen, metric.update_count, float(metric.compute())

    other = make(SECOND)
    with torch.enable_grad():  # A skipped `__exit__` must not reach other tests.
        assert_whole_or_not_at_all(make, lambda metric: CHANGES[change](metric, other), observe)
