"""The check of a GPU's kernels: what it covers, what it notices, and how often it runs."""

import dataclasses
import inspect

import numpy as np
import pytest

import gpuauc
from gpuauc import _backends
from gpuauc._backends import routing, short_cuts
from gpuauc._backends.contract import Backend, Route
from gpuauc._backends.cupy import partition, timing
from gpuauc._backends.cupy.gpu import Gpu, Striding
from gpuauc._backends.cupy.merging import by_sorting
from gpuauc._backends.records import FocusedTable, Rows
from gpuauc._backends.short_cuts import ShortCut
from gpuauc._dispatch import guard, reference, selfcheck
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, FLOAT32, FLOAT64, INT32, INT64, UINT8
from tests.oracles import exact_auc

COUNTING = [
    "rank_count",
    "pairwise_count",
    "placements",
    "precision_sum",
    "placement_sums",
    "focused_table",
]
WEIGHING = ["classify", "select", "tie_table", "histogram", "weighted_count", "weighted_precision"]


def column(dtype):
    return dtype and Column(np.empty(0, dtype.storage), dtype)


def rows(scores=FLOAT32, labels=UINT8, weights=None, segments=None, n_segments=1, ignored=None):
    columns = column(labels), column(scores)
    return Rows(*columns, 1, ignored, column(weights), column(segments), n_segments)


EVERY_PRIMITIVE = {
    **dict.fromkeys(COUNTING, rows()),
    **dict.fromkeys(WEIGHING, rows(weights=FLOAT64)),
    "tie_table": rows(weights=FLOAT64, n_segments=7),
    "segment_count": rows(segments=INT32, n_segments=7),
    **dict.fromkeys(
        ["to_float64", "count_in_gaps", "count_by_row", "one_vs_rest"], column(FLOAT32)
    ),
    **dict.fromkeys(["scatter_add", "segmented_cumsum", "xp.cumulative_sum"], np.empty(0)),
}


def test_every_method_of_the_contract_is_checked_or_computes_nothing():
    methods = {name for name, _ in inspect.getmembers(Backend, inspect.isfunction)}
    moving = {"scope", "load", "load_ahead", "asarray", "to_host", "for_data"}
    telling = {"devices", "current_device", "free_memory", "bytes_per_row", "multiplies_on_gpu"}
    assert methods - set(reference.PRIMITIVES) - moving - telling == {"dot_products"}
    assert set(EVERY_PRIMITIVE) == set(reference.PRIMITIVES)


def test_a_short_cut_with_no_check_is_not_offered():
    backend = _backends.probe("numba")
    guarded = guard.started(backend, column(FLOAT32), "rank", is_named=True)

    def offered(by):
        return {name for name in short_cuts.COSTS if getattr(by.short_cuts, name).takes(FLOAT32)}

    assert offered(guarded) == offered(backend) & set(reference.PRIMITIVES) != offered(backend)


def replace_kernel(device, name, kernel):
    if name in short_cuts.COSTS:
        device.short_cuts = dataclasses.replace(device.short_cuts, **{name: ShortCut(kernel)})
    else:
        setattr(device, name, kernel)


@pytest.mark.parametrize("field", ["scores", "pos", "neg", "net_wins"])
def test_a_wrong_merge_of_a_focused_table_is_noticed(field):
    def faulty(rows, focus):
        table, net_wins = _backends.probe("numba").short_cuts.focused_table.kernel(rows, focus)
        assert table.pos.size < reference.REFERENCE.tie_table(rows).pos.size
        if field != "net_wins":
            getattr(table, field)[1:] = getattr(table, field)[:-1].copy()
        return FocusedTable(table, net_wins + (field == "net_wins"))

    device = type(reference.REFERENCE)()
    selfcheck.check("focused_table", Route("", _backends.probe("numba")), (rows(),))
    replace_kernel(device, "focused_table", faulty)
    with pytest.raises(selfcheck.WrongResultError):
        selfcheck.check("focused_table", Route("", device), (rows(),))


def spoilings(record):
    """Copies of a result, each wrong in one field."""
    if isinstance(record, np.ndarray):
        wrong = record.copy()
        wrong.flat[-1] = 0 if wrong.flat[-1] else 1
        yield wrong
    elif isinstance(record, Column):
        yield from (record._replace(values=wrong) for wrong in spoilings(record.values))
    elif isinstance(record, tuple):
        fields = ("labels", "scores", "weights") if isinstance(record, Rows) else record._fields
        for field in fields:
            for wrong in spoilings(getattr(record, field)):
                yield record._replace(**{field: wrong})
    elif record is not None:
        yield record + 1 if isinstance(record, int) else record * (1 + 1e-8)


@pytest.mark.parametrize("primitive", [name for name in EVERY_PRIMITIVE if "." not in name])
def test_any_wrong_field_is_noticed(primitive):
    device, n_faults = type(reference.REFERENCE)(), 0
    right, like = reference.kernel_of(device, primitive), (EVERY_PRIMITIVE[primitive],)
    if primitive == "one_vs_rest":
        like = (column(INT32), *like)

    def faults(arguments):
        result = right(*arguments)
        yield from spoilings(result)
        for output in (arguments[i] for i in reference.PRIMITIVES[primitive]):
            output.flat[0] += 1
            yield result
            output.flat[0] -= 1
        yield result

    def faulty(*arguments):
        return next(fault for i, fault in enumerate(faults(arguments)) if i == n_faults)

    replace_kernel(device, primitive, faulty)
    for n_faults in range(99):  # noqa: B007
        try:
            selfcheck.check(primitive, Route("", device, 999), like)
        except selfcheck.WrongResultError:
            continue
        break
    arguments = selfcheck.edge_case_arguments(primitive, like, 999)
    assert n_faults == len(list(faults(arguments))) - 1 > 0


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
def test_the_input_has_edge_cases_in_every_dtype(dtype):
    like = rows(dtype, dtype, INT64, ignored=9)
    (drawn,) = selfcheck.edge_case_arguments("tie_table", (like,), 3000)
    table = reference.REFERENCE.tie_table(drawn)
    assert (drawn.scores.dtype, drawn.labels.dtype) == (dtype, dtype)
    assert min(table.row_counts.n_pos, table.row_counts.n_neg) > 800
    assert table.row_counts.bad_weights
    assert np.any((table.pos > 0) & (table.neg > 0))
    if dtype.kind == "f":
        smallest = dtype.value(dtype.top + 1)
        assert table.row_counts.nan_scores
        assert {-np.inf, -smallest, 0, smallest, np.inf} <= set(table.scores.tolist())


@pytest.mark.parametrize("name", ["cupy", "torch"])
@pytest.mark.parametrize("dtype", [DTYPES["bfloat16"], FLOAT32], ids=lambda dtype: dtype.name)
def test_a_sound_backend_passes(request, name, dtype):
    if name == "cupy":
        request.getfixturevalue("mock_device")
    backend = _backends.probe(name)
    for primitive, like in EVERY_PRIMITIVE.items():
        offered = getattr(backend.short_cuts, primitive, None)
        if offered and not offered.takes(dtype):
            continue
        like = (like._replace(scores=column(dtype)) if isinstance(like, Rows) else like,)
        if primitive == "one_vs_rest":
            like = column(INT32), column(dtype)
        # Only the partition has a weighted precision.
        route = (
            backend.routes["partition"]()
            if primitive == "weighted_precision"
            else Route("", backend)
        )
        announced = []
        with routing.checked_by(announced.append):
            selfcheck.check(primitive, route._replace(n_rows=3000), like)
        # One that is marked, and announces no route, would never be checked.
        assert announced or not routing.is_routed(reference.kernel_of(backend, primitive))


@pytest.fixture
def launches(mock_device, monkeypatch):
    """The grid of each of our kernels, as launched within checks and outside them."""
    checking, found, check, launch = [], {True: {}, False: {}}, selfcheck.check, Gpu.launch

    def noted_check(*arguments):
        checking.append(True)
        check(*arguments)
        checking.pop()

    def noted_launch(gpu, kernel, grid, *arguments, **options):
        n_blocks = -(-grid.n_items // grid.tile) if isinstance(grid, Striding) else grid
        if n_blocks:
            assert checking or kernel in found[True], f"{kernel} is used before it is checked"
            found[bool(checking)][kernel] = n_blocks
        launch(gpu, kernel, grid, *arguments, **options)

    monkeypatch.setattr(selfcheck, "check", noted_check)
    monkeypatch.setattr(Gpu, "launch", noted_launch)
    return found


def data(rng, n_rows=3000, dtype=np.float32):
    labels = rng.integers(0, 2, n_rows).astype(np.uint8)
    return labels, (rng.normal(size=n_rows) + labels).astype(dtype)


def test_no_kernel_is_used_before_it_is_checked(launches, rng):
    gpu = _backends.probe("cupy").gpu
    with gpuauc.config_context(backend="cupy"):
        large = {"partition_rows": 1000, "large_bucket_rows": 2000, "weighted_shared_bytes": 0}
        for limits in ({}, {"batch_rows": 0}, {"search_keys": 500}, {"sort_items": 2000}, large):
            gpu.limits = gpu.limits._replace(**limits)
            for n_rows, dtype in [(3000, "f4"), (3000, "f8"), (3000, "f2"), (2**16, "f2")]:
                labels, scores = data(rng, n_rows, dtype)
                assert gpuauc.roc_auc_score(labels, scores) == gpuauc.roc_auc_score(
                    labels, scores, backend="numpy"
                )
                gpuauc.average_precision_score(labels, scores)
        labels, scores = data(rng)
        gpuauc.roc_auc_score(labels, scores, sample_weight=abs(scores))
        gpuauc.average_precision_score(labels[:900], scores[:900], sample_weight=abs(scores[:900]))
        gpuauc.roc_auc_score(labels[:900], scores[:900], sample_weight=abs(scores[:900]))
        gpu.limits = gpu.limits._replace(timed_rows=0)
        gpuauc.roc_auc_score(labels, rng.integers(0, 2**32, labels.size, np.uint32))
        gpu.limits = gpu.limits._replace(focused_rows=1000, partition_rows=2**23)
        gpuauc.partial_auc(labels, scores, fpr=(0, 0.3))
        gpuauc.average_precision_score(np.arange(100) % 30, scores.reshape(100, 30))
        gpuauc.roc_auc_score(labels, scores, method="pairwise")
        gpuauc.roc_curve(labels, scores, sample_weight=abs(scores))
        gpuauc.grouped_auc(labels, scores, np.arange(labels.size) % 5)
        gpuauc.compare_auc(labels, scores, scores**2)
        gpuauc.BinnedAccumulator().update(labels, scores)
        with gpuauc.config_context(memory_limit=20_000):
            gpuauc.roc_auc_score(labels, scores)
    routes = {"count_by_search<u32>", "count_by_merge<PAIRS, u32>", "sort_tiles<u32>"}
    routes |= {"partition_rows", "partition_weighted_rows", "group_rows", "pack_positions"}
    routes |= {"pick_rows<u32>", "count_among_positives<u32>"}
    assert routes <= set(launches[False])


@pytest.mark.parametrize(
    ("route", "courses"),
    [
        ("partition", ["MOVE_ROWS"]),
        ("partition of 16-bit values", ["COUNT_ONLY"]),
        ("partition of groups", ["TOO_SPREAD", "MOVE_ROWS"]),
    ],
)
def test_a_check_of_the_partition_takes_the_course_that_it_is_for(
    mock_device, monkeypatch, route, courses
):
    taken, run = [], partition._Partition.run

    def noted(*arguments, **options):
        outcome = run(*arguments, **options)
        taken.append(partition._Course(outcome.course).name)
        return outcome

    monkeypatch.setattr(partition._Partition, "run", noted)
    selfcheck.check("rank_count", _backends.probe("cupy").routes[route](), (rows(),))
    assert taken == courses


def test_narrow_keys_in_more_segments_than_a_short_word_holds_are_checked(launches, rng):
    n_groups = 2**15 + 1
    labels, scores = data(rng, n_groups + 500, np.float16)
    gpuauc.grouped_auc(labels, scores, np.arange(labels.size) % n_groups, backend="cupy")
    assert "pack_rows<u16, u64>" in launches[False]


def test_a_check_spans_blocks_compiles_little_else_and_runs_once_a_device(
    launches, mock_device, monkeypatch, rng
):
    labels, scores = data(rng, 100)
    for card, is_first in [("t4", True), ("t4", False), ("second", True)]:
        mock_device.plug_in(monkeypatch, card)
        checked, used = launches[True], launches[False]
        with mock_device.watch() as usage:
            assert gpuauc.roc_auc_score(labels, scores, backend="cupy") == exact_auc(labels, scores)
        assert (len(usage.launches) > 2 * len(used)) is is_first
        assert set(checked) - set(used) == {"to_float64<u32>"}  # The test of the device's start.
        assert min(checked.values()) >= 4


@pytest.mark.parametrize(
    ("kernel", "limits", "n_rows", "dtype", "route"),
    [
        ("count_batch", {}, 100, "f4", "batch"),
        ("count_by_search", {"batch_rows": 0}, 100, "f4", "search"),
        ("count_by_merge", {"batch_rows": 0, "search_keys": 500}, 3000, "f4", "sort"),
        ("count_by_histogram", {}, 2**16, "f2", "histogram"),
        ("reduce_small", {"partition_rows": 0}, 100, "f4", "partition"),
        ("reduce_medium", {"partition_rows": 0}, 100, "f4", "partition"),
        (
            "reduce_large",
            {"partition_rows": 0, "large_bucket_rows": 50},
            100,
            "f4",
            "partition.*",
        ),
    ],
)
def test_a_kernel_that_counts_twice_never_gives_a_number(
    mock_device, monkeypatch, rng, kernel, limits, n_rows, dtype, route
):
    gpu, launch = _backends.probe("cupy").gpu, Gpu.launch
    gpu.limits = gpu.limits._replace(**limits)

    def faulty(gpu, name, *arguments, **options):
        for _ in range(1 + name.startswith(kernel)):
            launch(gpu, name, *arguments, **options)

    monkeypatch.setattr(Gpu, "launch", faulty)
    labels, scores = data(rng, n_rows, dtype)
    for _ in range(2):
        with pytest.raises(RuntimeError, match=f"GPU 0 .*rank_count by {route} disagrees with Num"):
            gpuauc.roc_auc_score(labels, scores, backend="cupy")


def test_routes_that_disagree_on_the_call_s_own_rows_fail_the_device(mock_device, monkeypatch, rng):
    gpu = _backends.probe("cupy").gpu
    gpu.limits = gpu.limits._replace(partition_rows=1000)
    monkeypatch.setattr(selfcheck, "check", lambda *arguments: None)
    monkeypatch.setattr(
        timing, "by_partition", lambda *arguments: by_sorting(*arguments)._replace(first=0)
    )
    labels, scores = data(rng)
    gpu.route_costs[0] = None  # As after the first call, which is not timed.
    with pytest.warns(UserWarning, match="the partition and the sort disagree"):
        found = gpuauc.roc_auc_score(*map(mock_device.place, (labels, scores)))
    assert found == exact_auc(labels, scores)
    with pytest.raises(RuntimeError, match="the partition and the sort disagree"):
        gpuauc.roc_auc_score(labels[:100], scores[:100], backend="cupy")
