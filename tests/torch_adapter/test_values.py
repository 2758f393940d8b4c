"""What the metrics give, beside scikit-learn and torchmetrics."""

import warnings

import numpy as np
import pytest
import torch
import torchmetrics

import gpuauc
import gpuauc.torch
from gpuauc.torch import AUROC, BinaryAUROC, MulticlassAUROC, MultilabelAUROC
from tests.oracles import exact_auc
from tests.torch_adapter.data import TASKS, both_states, cut, fed, logits, make, sample
from tests.torch_adapter.reference import PEERS, assert_close, assert_same, reference

t = torch.tensor
SHAPES = [("binary", "macro")] + [
    (task, average) for task in TASKS[1:] for average in ("macro", "weighted", "micro", "none")
]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("task", "average"), SHAPES)
@pytest.mark.parametrize("name", PEERS)
def test_values_match_scikit_learn(backend, rng, name, task, average, weighted):
    preds, target = sample(rng, task, 300)
    target[t(rng.random(target.shape) < 0.1)] = -100
    columns = preds, target, *[t(rng.random(300))] * weighted
    options = {"average": average, "ignore_index": -100}
    metric = fed(make(name, task, backend=backend, **options), cut(columns, 1, 100, 100, 230))
    result = metric.compute()
    assert result.dtype == torch.float64
    assert_close(result, reference(name, *columns, **options))


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int64, torch.bool]
)
def test_any_split_gives_the_one_shot_auc_bit_for_bit(backend, rng, dtype):
    preds, target = sample(rng, "binary", 1000)
    preds = preds > 0 if dtype == torch.bool else preds.to(dtype)
    batches = cut((preds, target), *np.sort(rng.integers(0, 1000, 80)))
    metric = fed(BinaryAUROC(backend=backend), [batches[i] for i in rng.permutation(81)])
    assert metric.compute().item() == exact_auc(target, preds.double())


def test_batches_are_not_squashed_one_by_one():
    preds, target = t([-0.6, 0.9, 0.8, 0.75, 1.1, -2]), t([0, 1, 0, 0, 1, 0])
    assert fed(AUROC(task="binary"), cut((preds, target), 2, 4)).compute() == 1.0


def test_columns_that_do_not_fit_at_once_are_taken_in_parts(backend, rng):
    batch = sample(rng, "multiclass", 2000, 5)
    with gpuauc.config_context(memory_limit=700_000):
        values = MulticlassAUROC(5, None, backend=backend)(*batch)
    assert_close(values, reference("AUROC", *batch, average=None))


def test_max_fpr(backend, rng):
    columns = sample(rng, "binary", 500)
    metric = fed(BinaryAUROC(0.2, backend=backend), cut(columns, 200))
    assert_close(metric.compute(), reference("AUROC", *columns, max_fpr=0.2))


@pytest.mark.parametrize("thresholds", [None, 50, [0.0, 0.3, 0.7, 1.0], torch.linspace(0, 1, 11)])
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", PEERS)
def test_probabilities_give_what_torchmetrics_gives(rng, name, task, thresholds):
    preds, target = logits(rng, task, 400)
    preds = preds.softmax(1) if task == "multiclass" else preds.sigmoid()
    preds.view(-1)[:20] = 0.7  # On a threshold.
    ours, theirs = (
        fed(make(name, task, module=module, thresholds=thresholds), cut((preds, target), 99, 200))
        for module in (gpuauc.torch, torchmetrics)
    )
    assert ours.compute().item() == pytest.approx(theirs.compute().item(), abs=1e-6)  # float32


@pytest.mark.parametrize(("task", "average"), SHAPES)
@pytest.mark.parametrize("name", PEERS)
def test_thresholds_tie_the_scores_between_them(rng, name, task, average):
    preds, target = sample(rng, task, 300)
    target[::7] = 9
    weights, edges = t(rng.random(300)), torch.arange(-200, 200) / 64
    weights[:100] = 1
    batches = cut((preds, target, weights), 50, 100)
    batches = [batches[0][:2], batches[2], batches[1][:2]]
    options = {"average": average, "ignore_index": 9}
    metric = fed(make(name, task, thresholds=edges, **options), batches)
    bins = t(np.digitize(preds, edges))
    assert_close(metric.compute(), reference(name, bins, target, weights, **options))


def test_a_count_of_thresholds_serves_logits_too(rng):
    preds, target = sample(rng, "binary", 3000)
    with warnings.catch_warnings(action="error"):
        value = fed(BinaryAUROC(thresholds=200), [(preds, target)]).compute()
    assert value.item() == pytest.approx(exact_auc(target, preds), abs=1e-3)
    with pytest.warns(UserWarning, match="AUC is in doubt by 1.000"):
        assert fed(BinaryAUROC(thresholds=200), [(preds + 100, target)]).compute() == 0.5


@pytest.mark.parametrize("task", TASKS)
def test_further_dimensions_are_rows(rng, task):
    preds, target = sample(rng, task, 120)
    weights = t(rng.random(10))

    def as_images(rows):
        images = rows.reshape(10, 3, 4, *rows.shape[1:])
        return images.movedim(3, 1) if rows.ndim > 1 else images

    expected = reference("AUROC", preds, target, weights.repeat_interleave(12))
    for weighing in (weights, weights[:, None, None].expand(10, 3, 4)):
        metric = fed(make("AUROC", task), [(as_images(preds), as_images(target), weighing)])
        assert_close(metric.compute(), expected)


def test_batches_may_differ_in_dtype_and_in_having_weights(rng):
    preds, target = sample(rng, "binary", 700)
    preds, weights = preds.bfloat16().half().float(), torch.ones(700)
    weights[400:] = t(rng.integers(0, 5, 300))
    metric = BinaryAUROC()
    for i, (scores, labels, some) in enumerate(cut((preds, target, weights), *range(5, 700, 5))):
        dtype = [torch.bfloat16, torch.float16, torch.float32][i // 20 % 3]
        metric.update(scores.to(dtype)[:, None], labels.to(dtype), some if i >= 75 else None)
    assert_close(metric.compute(), reference("AUROC", preds, target, weights))


@pytest.mark.parametrize("thresholds", [None, t([0.5, 1.5, 2.5])])
def test_undefined_classes(thresholds):
    batch = t([[1.0, 0, 0], [0, 1, 0], [2, 2, 0], [3, 3, 0]]), t([0, 1, 0, 1])
    options = {"num_classes": 3, "thresholds": thresholds, "normalization": "none"}
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="class 2 has no positives"):
        assert MulticlassAUROC(**options)(*batch).isnan()
    assert MulticlassAUROC(**options, skip_undefined=True)(*batch) == (0.5 + 0.75) / 2
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="no negative rows"):
        assert BinaryAUROC(thresholds=thresholds)(t([0.0, 1.0]), t([1, 1])).isnan()


@pytest.mark.parametrize("task", TASKS)
def test_ignoring_every_row_leaves_the_auc_undefined(rng, task):
    preds, target = sample(rng, task, 5)
    with pytest.warns(gpuauc.UndefinedMetricWarning):
        assert fed(make("AUROC", task, ignore_index=7), [(preds, target * 0 + 7)]).compute().isnan()


def test_labels_and_the_librarys_own_options():
    preds = t([0.1, 0.4, 0.35, 0.8])
    for dtype in (torch.bool, torch.uint8, torch.uint16, torch.bfloat16):
        assert BinaryAUROC()(preds, t([0, 0, 1, 1]).to(dtype)) == 0.75
    assert BinaryAUROC()(preds, t([-1, -1, 1, 1])) == 0.75
    assert BinaryAUROC(pos_label=255)(preds, t([0, 0, 255, 255], dtype=torch.uint8)) == 0.75
    assert BinaryAUROC(pos_label=0)(preds, t([0, 0, 1, 1])) == 0.25
    assert BinaryAUROC(decimals=0)(preds, t([0, 0, 1, 1])) == 0.75
    assert BinaryAUROC(decimals=-1)(preds, t([0, 0, 1, 1])) == 0.5


def test_a_nan_omits_the_whole_of_a_multiclass_row(rng):
    preds, target = sample(rng, "multiclass", 100)
    preds[:30, 1] = torch.nan
    metric = MulticlassAUROC(4, None, nan_policy="omit")
    assert_close(metric(preds, target), reference("AUROC", preds[30:], target[30:], average=None))


@both_states
def test_a_label_is_omitted_or_weighed_by_itself(backend, rng, thresholds):
    preds, target = sample(rng, "multilabel", 200)
    target, weights = target.double(), t(rng.random((200, 4)))
    for column in (preds, target):
        column[t(rng.random((200, 4)) < 0.2)] = torch.nan
    weights[:50], weights[50:100] = 1, weights[50:100, :1]
    first, second, third = cut((preds, target, weights), 50, 100)
    metric = MultilabelAUROC(4, None, thresholds, nan_policy="omit", backend=backend)
    fed(metric, [first[:2], (*second[:2], second[2][:, 0]), third])
    known = ~(preds + target).isnan()
    expected = [
        reference("AUROC", *(c[known[:, j], j] for c in (preds, target, weights))) for j in range(4)
    ]
    assert_close(metric.compute(), expected)


@both_states
@pytest.mark.parametrize("task", TASKS[1:])
def test_average_precision_leaves_out_what_has_no_positives(rng, task, thresholds):
    preds, target = sample(rng, task, 200)
    target = target % 3 if task == "multiclass" else target * t([1, 1, 1, 0])
    kept = preds[:, :3], target if task == "multiclass" else target[:, :3]
    expected, batch = reference("AveragePrecision", *kept), (preds, target)
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="leaves out each .* no positives: 3"):
        assert_close(make("AveragePrecision", task, thresholds=thresholds)(*batch), expected)
    counting = make("AveragePrecision", task, thresholds=thresholds, skip_undefined=False)
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="3 has no positives"):
        assert_close(counting(*batch), expected * 3 / 4)
    if task == "multiclass":
        curve = make("PrecisionRecallCurve", task, thresholds=thresholds, average="macro")
        with pytest.warns(gpuauc.UndefinedMetricWarning, match="no positives: 3"):
            precision, recall, _ = curve(*batch)
        assert_close(-(recall.diff() * precision[:-1]).sum(), expected)


@both_states
def test_an_ignored_class_is_in_no_average_and_no_warning(rng, thresholds):
    preds, target = sample(rng, "multiclass", 200)
    rest = preds[target > 0, 1:], target[target > 0] - 1
    averages = dict.fromkeys(
        ["AUROC", "AveragePrecision", "LogAUC"], ("macro", "weighted", "micro")
    )
    averages |= dict.fromkeys(["ROC", "PrecisionRecallCurve", "EER"], ("macro", "micro"))
    for name, choices in averages.items():
        for average in choices:
            options = {"average": average, "thresholds": thresholds}
            ignoring = make(name, "multiclass", ignore_index=0, **options)
            assert_same(ignoring(preds, target), make(name, "multiclass", 3, **options)(*rest))
    each = MulticlassAUROC(4, None, thresholds, ignore_index=0)(preds, target)
    assert each[0].isnan()
    assert_close(each[1:], reference("AUROC", *rest, average=None))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int16])
@pytest.mark.parametrize(
    "edges",
    [[0.5], [-np.inf, 0, np.inf], [-1e308, 1, 1e308], np.geomspace(1e-30, 9, 500), [0, 1e-320]],
    ids=["one", "infinite", "huge", "crowded", "tiny"],
)
def test_rows_reach_the_bin_that_a_search_finds(backend, rng, edges, dtype):
    edges = np.array(edges)
    special = [*edges, *np.nextafter(edges, -np.inf), -np.inf, np.inf, 0.0, -0.0]
    preds = t([*special, *rng.normal(0, 3, 200), *np.exp(rng.normal(0, 20, 200))]).to(dtype)
    target = t(rng.integers(0, 2, len(preds)))
    metric = BinaryAUROC(thresholds=t(edges), normalization="none", backend=backend)
    table = fed(metric, [(preds, target)]).table()
    lows = np.append(-np.inf, edges)[edges.searchsorted(preds.double().numpy(), "right")]
    assert table.scores.tolist() == sorted(set(lows), reverse=True)
    for side, label in ((table.pos, 1), (table.neg, 0)):
        counts = [
            np.sum((lows == low) & (target.numpy() == label)) for low in table.scores.tolist()
        ]
        assert side.tolist() == counts


@pytest.mark.parametrize("weighted", [False, True])
def test_a_binary_metric_gives_its_tie_table(backend, rng, weighted):
    preds, target = sample(rng, "binary", 500)
    columns = preds, target, *[t(rng.integers(1, 5, 500) / 4)] * weighted
    table = fed(BinaryAUROC(backend=backend), cut(columns, 100)).table()
    weights = columns[2] if weighted else torch.ones(500, dtype=torch.int64)
    assert torch.equal(table.scores, preds.unique().flip(0))
    for side, label in ((table.pos, 1), (table.neg, 0)):
        expected = (weights * (target == label) * (preds == table.scores[:, None])).sum(1)
        assert torch.equal(side, expected)
    assert_close(t(table.auc(), dtype=torch.float64), reference("AUROC", *columns))
