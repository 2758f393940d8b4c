import pytest
import torch
from torch.utils._pytree import tree_leaves

from gpuauc import UndefinedMetricWarning
from gpuauc.torch import AUROC, BinaryAUROC
from tests.torch_adapter.data import cut, family, fed, make, sample

t = torch.tensor
NAN = torch.nan
TWO, FOUR = t([0.0, 1.0]), torch.eye(4)[:2]

BAD_VALUES = [
    ("binary", (t([NAN, NAN]), t([0, 1])), "preds has 2 NaN"),
    ("binary", (TWO, t([NAN, 1])), "target has 1 NaN"),
    ("binary", (TWO, t([0, 2])), "more than two labels, among them 0, 1, 2"),
    ("binary", (TWO, t([1, -1])), "more than two labels, among them -1, 0, 1"),
    ("binary", (TWO, t([0, 257])), "among them 0, 1, 257"),
    ("binary", (TWO, t([0, 156], dtype=torch.uint8)), "among them 0, 1, 156"),
    ("binary", (TWO, t([0.25, 1])), "target has the soft label 0.25"),
    ("binary", (TWO, t([0, 1]), t([-1, torch.inf])), "sample_weight has 2 negative or non-finite"),
    ("multiclass", (FOUR, t([0, 4])), "target has the label 4, but the classes are 0 to 3"),
    ("multiclass", (FOUR, t([0, 1.5])), "target has the label 1.5"),
    ("multiclass", (FOUR, t([0, 1]), t([NAN, 1])), "sample_weight has 1 negative"),
    ("multilabel", (FOUR, FOUR * 3), "among them 0, 1, 3"),
]
BAD_FORMS = [
    ("binary", (TWO, t([0, 1, 1])), ValueError, "preds has 2 rows but target has 3"),
    ("binary", (FOUR, t([0, 1])), ValueError, r"preds has shape \(2, 4\) but target has shape"),
    ("binary", (TWO, t([0, 1]), t([1.0])), ValueError, r"sample_weight must have shape \(2,\)"),
    ("binary", ([0.0, 1.0], t([0, 1])), TypeError, "preds must be a tensor, got list"),
    ("binary", (TWO * 1j, t([0, 1])), TypeError, "preds has dtype complex64"),
    ("binary", (TWO, t([0, 1]).to_sparse()), TypeError, "target is a sparse tensor"),
    ("binary", (t([0, 1]), t([0, 1])), TypeError, "batches of float32 and int64, and no dtype"),
    ("multiclass", (FOUR.T, t([0] * 4)), ValueError, r"preds must have shape \(N, 4, ...\)"),
    ("multiclass", (FOUR, FOUR), ValueError, r"target must have shape \(2,\)"),
    ("multilabel", (FOUR, t([0, 1])), ValueError, r"but target has shape \(2,\)"),
]


@pytest.mark.parametrize("call", ["update", "forward"])
@pytest.mark.parametrize(
    ("task", "batch", "error", "message"),
    [(task, batch, ValueError, message) for task, batch, message in BAD_VALUES] + BAD_FORMS,
)
def test_a_bad_host_batch_raises_at_once_and_changes_nothing(
    rng, task, batch, error, message, call
):
    good = cut(sample(rng, task, 100), 50)
    metric = fed(make("AUROC", task, ignore_index=-100), good)
    with pytest.raises(error, match=message):
        getattr(metric, call)(*batch)
    assert metric.compute() == fed(make("AUROC", task), good).compute()


@pytest.mark.parametrize("thresholds", [None, 100])
@pytest.mark.parametrize(("task", "batch", "message"), BAD_VALUES)
def test_without_validation_bad_values_wait_for_compute(rng, task, batch, message, thresholds):
    """This is the path that a GPU always takes."""
    good = sample(rng, task, 100)
    metric = make("AUROC", task, thresholds=thresholds, validate_args=False)
    with pytest.raises(ValueError, match=message):
        fed(metric, [good, batch, good]).compute()
    assert metric.update_count == 3
    metric.reset()
    assert metric(*good) > 0.5


def test_no_rows():
    with pytest.raises(ValueError, match="no rows; call update before compute"):
        fed(BinaryAUROC(), [(t([]), t([]))]).compute()


def test_more_samples_than_the_dataset_has_are_not_dropped_unseen():
    metric = fed(BinaryAUROC(dataset_size=3), [(TWO, t([0, 1]))])
    with pytest.raises(ValueError, match=r"at most 3 samples, but this one has had 4; .* reset"):
        metric.update(TWO, t([0, 1]))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"task": "ranking"}, ValueError, "task must be 'binary', 'multiclass' or 'multilabel'"),
        ({"task": "multiclass"}, ValueError, "A multiclass task needs num_classes"),
        ({"task": "multiclass", "num_classes": 1}, ValueError, "num_classes must be at least 2"),
        ({"task": "multiclass", "num_classes": 3, "pos_label": 1}, ValueError, "pos_label is for"),
        ({"task": "multilabel", "num_labels": 2, "average": "mean"}, ValueError, "average must"),
        ({"task": "multilabel", "num_labels": 2, "max_fpr": 0.1}, ValueError, "max_fpr is for"),
        ({"task": "multilabel", "num_labels": 10**6, "thresholds": 99}, ValueError, "fewer thr"),
        ({"task": None}, ValueError, "task must be 'binary', 'multiclass' or 'multilabel'"),
        ({"normalization": "softmax"}, ValueError, "normalization must be 'sigmoid' or 'none'"),
        ({"max_fpr": 1.5}, ValueError, r"max_fpr must be in \(0, 1\]"),
        ({"thresholds": 1}, ValueError, "thresholds must be at least 2"),
        ({"thresholds": 0.5}, TypeError, "thresholds must be an integer"),
        ({"thresholds": "many"}, TypeError, "thresholds must be a count"),
        ({"thresholds": [0.1, NAN]}, ValueError, "thresholds must be one or more numbers"),
        ({"thresholds": 9, "decimals": 2}, ValueError, "decimals or thresholds, not both"),
        ({"ignore_index": 1}, ValueError, "ignore_index=1 is the positive label"),
        ({"pos_label": "yes"}, TypeError, "pos_label must be a number"),
        ({"dataset_size": 0}, ValueError, "dataset_size must be at least 1"),
        ({"backend": "tpu"}, ValueError, "backend must be one of"),
        ({"dist_sync_fn": print}, ValueError, "dist_sync_fn gathers every row"),
        ({"colour": "red"}, ValueError, "Unexpected keyword arguments: `colour`"),
    ],
)
def test_bad_options_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        AUROC(**options)


@pytest.mark.parametrize("thresholds", [None, 9])
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_a_step_may_weigh_nothing_but_a_result_may_not(rng, task, thresholds):
    batch = sample(rng, task, 40)
    for name, metric in family(task, thresholds=thresholds).items():
        with pytest.warns(UndefinedMetricWarning, match="0 in every row"):
            values = tree_leaves(metric(*batch, torch.zeros(40)))
        assert all(value.isnan().all() for value in values), name
        with pytest.raises(ValueError, match="0 in every row"):
            metric.compute()


def test_only_the_weights_of_rows_that_count_are_weighed():
    metric = BinaryAUROC(ignore_index=-1)
    metric.update(t([0.5]), t([-1]), t([1.0]))
    with pytest.warns(UndefinedMetricWarning, match="no row is left"):
        assert metric.compute().isnan()
    metric.update(TWO, t([1, 0]), t([0.0, 0.0]))
    for result in (metric.compute, metric.table):
        with pytest.raises(ValueError, match="0 in every row"):
            result()
    metric.update(TWO, t([0, 1]))
    assert metric.compute() == 1
