"""`gpuauc.torch.AUPRO` in one process. tests/torch_adapter has it across ranks."""

import pickle

import numpy as np
import pytest
import torch
from sklearn import metrics
from torchmetrics import MetricCollection

from gpuauc.torch import AUPRO, BinaryAUROC
from tests.tiled import oracles
from tests.tiled.test_aupro import ROUNDING, images, with_void


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_batches_of_different_sizes(rng, backend):
    (masks, maps), (more_masks, more_maps) = images(rng), images(rng, (2, 7, 9))
    metric = AUPRO(0.2, connectivity=4, backend=backend)
    first = metric(torch.tensor(maps, requires_grad=True)[:, None], torch.tensor(masks) * 255)
    assert float(first) == pytest.approx(oracles.aupro(masks, maps, 0.2, 4), abs=ROUNDING)
    metric = pickle.loads(pickle.dumps(metric))
    metric.update(torch.tensor(more_maps).bfloat16(), torch.tensor(more_masks)[:, None] * 255.0)
    metric.update(torch.zeros(0, 3, 3), torch.zeros(0, 3, 3))
    masks, maps = [*masks, *more_masks], [*maps, *more_maps]
    expected = pytest.approx(oracles.aupro(masks, maps, 0.2, 4), abs=ROUNDING)
    assert float(metric.compute()) == expected
    table, pixels = metric.table(), (np.concatenate(each, axis=None) for each in (masks, maps))
    assert table.aupro(max_fpr=0.2) == expected
    assert table.auc() == pytest.approx(metrics.roc_auc_score(*pixels), abs=ROUNDING)
    assert isinstance(table.pro_curve()[0], torch.Tensor)


def test_a_collection_shares_only_states_that_stay_equal(rng):
    masks, maps = images(rng)
    masks[0] = False  # The first batch then weighs the same by either connectivity.
    members = {"8": AUPRO(), "wide": AUPRO(1), "4": AUPRO(connectivity=4), "auroc": BinaryAUROC()}
    collection = MetricCollection(members)
    for _ in range(2):
        collection.reset()
        for mask, image in zip(masks, maps, strict=True):
            collection.update(torch.tensor(image[None]), torch.tensor(mask[None]))
    assert ["8", "wide"] in map(sorted, collection.compute_groups.values())
    expected = {
        "8": oracles.aupro(masks, maps),
        "wide": oracles.aupro(masks, maps, 1),
        "4": oracles.aupro(masks, maps, connectivity=4),
        "auroc": metrics.roc_auc_score(masks.ravel(), maps.ravel()),
    }
    found = {name: float(value) for name, value in collection.compute().items()}
    assert found == pytest.approx(expected, abs=ROUNDING)
    with pytest.raises(ValueError, match="has connectivity=4, but this metric has connectivity=8"):
        AUPRO().merge_state(members["4"])


def test_bad_input_is_named_and_changes_nothing():
    metric, eye = AUPRO(), torch.eye(3)[None]
    metric.update(eye, eye)
    for preds, target, message in [
        (eye, eye / 2, "target has the value 0.5 beside 0"),
        (eye[0], eye[0], r"target has shape \(3, 3\)"),
        (eye[:, :2], eye, "resize each map"),
        (eye / 0, eye, "preds has 6 NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            metric.update(preds, target)
    assert metric.compute() == 1
    with pytest.raises(ValueError, match="AUPRO takes no nan_policy"):
        AUPRO(nan_policy="omit")
    with pytest.raises(ValueError, match="ignore_index=1 would leave out the defects"):
        AUPRO(ignore_index=1)


@pytest.mark.parametrize(("backend", "void", "dtype"), [("numpy", 255, "u1"), ("torch", -1, "f4")])
def test_void_pixels(rng, backend, void, dtype):
    masks, maps = with_void(rng, void, dtype)
    masks[-1] = 0
    maps[-1] = 3
    metric = AUPRO(ignore_index=void, backend=backend)
    for part in (slice(2), slice(2, 3), slice(3, 5)):
        metric.update(torch.tensor(maps[part]), torch.tensor(masks[part]))
    metric = pickle.loads(pickle.dumps(metric))
    metric.update(torch.tensor(maps[5:]), torch.tensor(masks[5:]).bool())
    expected = pytest.approx(oracles.aupro(masks, maps, void=void), abs=ROUNDING)
    assert float(metric.compute()) == expected
    table, kept = metric.table(), masks != void
    assert table.aupro() == expected
    assert table.auc() == pytest.approx(metrics.roc_auc_score(masks[kept], maps[kept]))
    with pytest.raises(ValueError, match=f"has ignore_index={void}, but this metric has"):
        AUPRO().merge_state(metric)


def test_defects_have_one_value_in_every_batch():
    eye = torch.eye(3)[None]
    metric, other = AUPRO(), AUPRO()
    metric.update(eye, eye)
    metric.update(eye, eye.bool())
    metric.update(eye, eye * 0)
    metric = pickle.loads(pickle.dumps(metric))
    for call in (metric.update, metric):
        with pytest.raises(ValueError, match="target has 1 and 255 beside 0"):
            call(-eye, eye * 255)
    assert metric.compute() > 0.5
    other.update(eye, eye * 255)
    metric.merge_state(other)
    with pytest.raises(ValueError, match="target has 1 and 255 beside 0"):
        metric.compute()
    metric.reset()
    assert metric(eye, eye * 255) == 1
