"""What real processes got in the cases of `ranks`."""

import itertools
import math
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map

import gpuauc
from gpuauc.torch._group import traffic_device
from tests.oracles import exact_auc
from tests.tiled.oracles import aupro
from tests.torch_adapter import ranks
from tests.torch_adapter.data import family
from tests.torch_adapter.reference import assert_close, assert_same, reference

GATHERING = ("all_gather_object", "broadcast")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    command = [sys.executable, "-m", ranks.__name__, folder]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=600)
    return folder


@pytest.fixture(scope="module", params=ranks.SIZES)
def results(request, folder):
    """For each rank, what it got in each case."""
    size = request.param
    return [pickle.loads((folder / f"{size}-{rank}").read_bytes()) for rank in range(size)]


@pytest.fixture(scope="module")
def of_three(folder):
    return [pickle.loads((folder / f"3-{rank}").read_bytes()) for rank in range(3)]


def _auc(preds, target):
    return exact_auc(target, preds.double())


def _name(case):
    return "-".join(str(field) for field in (*case[:-2], *sum(case.options, ()), case.backend))


@pytest.mark.parametrize("case", ranks.CASES, ids=_name)
def test_compute_is_exact_and_equal_on_every_rank(results, case):
    options = {name: value for name, value in case.options if name != "binned"}
    first, *others = (result[case] for result in results)
    assert isinstance(first, np.ndarray), first
    assert_close(first, reference(case.name, *case.columns(), **options))
    assert all(other.tobytes() == first.tobytes() for other in others)
    if (case.name, case.task) == ("AUROC", "binary") and not (case.weighted or options):
        assert first == _auc(*case.columns())


@pytest.mark.parametrize("thresholds", [None, 9])
@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("nan", ValueError, "preds has 1 NaN"),
        ("label", ValueError, "target has more than two labels, among them 0, 1, 7"),
        ("shape", ValueError, "preds has 2 rows but target has 1"),
        ("type", TypeError, "preds must be a tensor, got list"),
    ],
)
def test_bad_input_on_one_rank_raises_on_all_in_compute(results, fault, error, message, thresholds):
    last = len(results) - 1
    for rank, result in enumerate(results):
        step, raised, after_reset = result[fault, thresholds]
        assert math.isnan(step) if rank == last else step == 1
        assert type(raised) is error
        assert str(raised).startswith(f"On rank {last}: {message}")
        assert after_reset == 1


@pytest.mark.parametrize(
    ("case", "error", "message"),
    [
        ("labels", ValueError, "among them -1, 0, 1"),
        ("dtypes", TypeError, "batches of float32 and int64"),
        ("options", ValueError, r"Rank \d has max_fpr=0.5, but rank 0 has max_fpr=None"),
        ("backend", ValueError, r"On rank \d: backend must be one of"),
        ("no_rows", ValueError, "no rows; call update before compute"),
    ],
)
def test_ranks_that_disagree_all_raise(results, case, error, message):
    for result in results:
        assert type(result[case]) is error
        assert re.search(message, str(result[case]))


def test_a_rank_that_runs_out_of_memory_at_any_step_raises_on_all(results):
    cases = [case for case in ranks.EXHAUSTED if ("out_of_memory", case) in results[0]]
    assert len(cases) == (len(ranks.EXHAUSTED) if len(results) == 2 else 1)
    for case, result in itertools.product(cases, results):
        *errors, value = result["out_of_memory", case]
        assert len(errors) == len(results[-1]["out_of_memory", case]) - 1 > 2
        assert {str(error) for error in errors} == {f"On rank {len(results) - 1}: no room"}
        assert_same(tree_map(torch.as_tensor, value), case.metric()(*case.columns()))


@pytest.mark.parametrize("thresholds", [None, 200])
def test_logits_on_one_rank_put_every_rank_through_the_softmax(results, thresholds):
    preds, target = ranks.drifting()
    expected = gpuauc.torch.MulticlassAUROC(4, None, thresholds)(preds.softmax(1), target)
    for result in results:
        assert_close(result["logits", thresholds], expected.numpy())


def test_recall_with_no_negatives_is_at_the_lowest_score_of_any_rank(results):
    for result in results:
        assert result["no_negatives"] == (1, np.float32(0.7 - (len(results) - 1)))


def test_one_class_on_every_rank_is_undefined(results):
    for result in results:
        value, warned = result["one_class_in_all"]
        assert math.isnan(value)
        assert warned == [gpuauc.UndefinedMetricWarning]


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_forward_runs_no_collective_and_a_rank_receives_only_its_share(results, task):
    for result in results:
        in_forward, in_compute, all_bytes = result["traffic", task]
        assert in_forward == []
        received = sum(size for name, size in in_compute if name == "all_to_all_single")
        assert 0.9 < received / (all_bytes / len(results)) < 1.1
        assert sum(size for name, size in in_compute if name in GATHERING) < 5000
        assert sum(size for name, size in in_compute if name == "all_reduce") <= 2**20


@pytest.mark.parametrize("n_samples", [103, 102])
@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_dataset_size_drops_the_samplers_padding(results, task, n_samples):
    expected = reference("AUROC", *(column[:n_samples] for column in ranks.dataset(task)))
    for result in results:
        assert_close(np.array(result["padding", task, n_samples]), [expected] * 2)


def test_padding_is_whole_samples_and_may_be_all_that_a_rank_has(results):
    expected = _auc(*(column[:100] for column in ranks.dataset("binary")))
    assert {result["one_image"] for result in results} == {expected}


@pytest.mark.parametrize("case", ["collection", "again", "on_step"])
def test_torchmetrics_machinery(results, case):
    assert {result[case] for result in results} == {_auc(*ranks.Case().columns())}


def _assert_on_every_rank(of_three, key, expected):
    first, *others = (tree_map(torch.as_tensor, result[key]) for result in of_three)
    assert_same(first, expected)
    for other in others:
        torch.testing.assert_close(other, first, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("case", ranks.FAMILY_CASES, ids=_name)
def test_the_family_gives_what_one_process_does_alone_and_in_a_collection(of_three, case):
    members = ranks.family_of(case._replace(backend="numpy"))
    expected = {name: metric(*case.columns()) for name, metric in members.items()}
    _assert_on_every_rank(of_three, ("family", case), expected)
    if case.backend == "numpy":
        _assert_on_every_rank(of_three, ("alone", case), expected)
    if case.task == "binary":
        table = members["AUROC"].table()
        _assert_on_every_rank(of_three, ("table", case), [table.scores, table.pos, table.neg])


@pytest.mark.parametrize("case", ranks.RETRIEVAL_CASES, ids=_name)
def test_a_querys_rows_may_be_on_any_ranks(of_three, case):
    expected = gpuauc.torch.RetrievalAUROC(**dict(case.options))(*ranks.queries(case))
    _assert_on_every_rank(of_three, ("retrieval", case), expected)


def test_a_collection_exchanges_its_rows_once_and_gathers_no_table(of_three):
    for result in of_three:
        calls, all_bytes = result["shared_traffic"]
        received = sum(size for name, size in calls if name == "all_to_all_single")
        assert 0.9 < received / (all_bytes / len(of_three)) < 1.1
        assert sum(size for name, size in calls if name in GATHERING) < all_bytes / 10


def test_a_shared_ranking_is_dropped_when_any_rank_has_new_rows(of_three):
    expected = {name: metric(*ranks.Case().columns()) for name, metric in family("binary").items()}
    _assert_on_every_rank(of_three, "shared_again", expected)


def test_a_bad_step_is_nan_and_a_function_is_no_collective(of_three):
    for rank, result in enumerate(of_three):
        assert all(np.isnan(leaf).all() for leaf in tree_leaves(result["bad_step"]))
        assert len(result["bad_step"]["ROC"]) == 3
        assert result["functional"] == (rank == 0)


def test_without_sync_each_rank_has_its_own_value(results):
    for rank, result in enumerate(results):
        columns = zip(*ranks.Case().share(rank, len(results)), strict=True)
        assert result["unsynced"] == _auc(*map(torch.cat, columns))


def test_a_process_group_of_some_ranks(results):
    expected = reference("AUROC", *ranks.dataset("multiclass"))
    assert_close(np.array([result["subgroup"] for result in results[-2:]]), [expected] * 2)
    curve = gpuauc.torch.BinaryROC()(*ranks.Case().columns())
    for result in results[-2:]:
        assert_same(tree_map(torch.as_tensor, result["subgroup_curve"]), curve)


@pytest.mark.parametrize(
    ("config", "without_gpus", "with_a_gpu"),
    [
        ("cuda:nccl", "cuda", "cuda"),
        ("cpu:gloo,cuda:nccl", "cpu", "cuda"),
        ("cpu:gloo,cuda:gloo", "cpu", "cpu"),
    ],
)
def test_traffic_goes_where_the_library_takes_it(config, without_gpus, with_a_gpu):
    assert traffic_device(config, False) == without_gpus
    assert traffic_device(config, True) == with_a_gpu


def test_aupro_is_of_all_ranks_regions(results):
    masks, maps = ranks.images()
    expected = *[aupro(masks, maps)] * 2, exact_auc(masks.ravel(), maps.ravel())
    assert [result["regions"] for result in results] == [pytest.approx(expected, 1e-14)] * len(
        results
    )
