"""Version 2 of the stored form loads, and goes on."""

import io
import lzma
import pickle
from pathlib import Path

import pytest
import torch

from gpuauc.torch import MulticlassAUROC
from tests.torch_adapter.data import fed
from tests.torch_adapter.version_2 import CASES, batches, made

_BYTES = lzma.decompress(Path(__file__).with_name("version_2.pt.xz").read_bytes())
STORED = torch.load(io.BytesIO(_BYTES), weights_only=False)
both_forms = pytest.mark.parametrize("form", ["pickle", "state_dict"])


def loaded(key, form):
    if form == "pickle":
        return pickle.loads(STORED[key][0])
    metric = made(key)
    metric.load_state_dict(STORED[key][1])
    return metric


def assert_near(result, expected):
    """Thresholds were float32 probabilities."""
    torch.testing.assert_close(result, expected, rtol=0, atol=1e-6)


@both_forms
@pytest.mark.parametrize("key", [key for key in CASES if key != "binned_logits"])
def test_it_is_as_if_this_version_had_taken_the_rows(key, form):
    metric, (first, second) = loaded(key, form), batches(key)
    fresh = fed(made(key), [first])
    assert_near(metric.compute(), fresh.compute())
    if key != "logits":  # Version 2 ranked those with no softmax.
        assert_near(metric.compute(), STORED[key][2])
    metric = pickle.loads(pickle.dumps(fed(metric, [second])))
    assert_near(metric.compute(), fed(fresh, [second]).compute())
    metric.reset(), fresh.reset()
    assert_near(metric(*second), fresh(*second))
    fresh.load_state_dict(metric.state_dict())


@both_forms
def test_logits_that_were_binned_as_given_stay_so_until_reset(form):
    metric, both = loaded("binned_logits", form), batches("binned_logits")
    as_given = fed(MulticlassAUROC(3, thresholds=9, normalization="none"), both)
    with pytest.warns(UserWarning, match="counted with no softmax"):
        assert fed(metric, both[1:]).compute() == as_given.compute()
    metric.reset()
    assert fed(metric, both).compute() == fed(made("binned_softmax"), both).compute()
