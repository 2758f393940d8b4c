import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import gpuauc
import gpuauc.dask
from gpuauc._process import progress
from gpuauc.dask import _tasks, average_precision_score, roc_auc_score
from tests.compute import cases

N = 6000


@pytest.fixture(autouse=True)
def _in_this_thread():
    with dask.config.set(scheduler="synchronous", num_workers=2):
        yield


@pytest.fixture
def frame(rng):
    y, s = cases.make("logits", rng, N)
    return pd.DataFrame({"y": y, "s": s, "w": cases.weights_with_zeros(rng, N)})


def unknown(*blocks):
    """A Dask array of these blocks, which knows neither their sizes nor their real type."""
    meta = np.empty(0, np.float32)
    held = [dask.delayed(lambda block=block: block)() for block in blocks]
    return da.concatenate([da.from_delayed(block, (np.nan,), meta=meta) for block in held])


def test_only_the_two_functions_are_public():
    assert [name for name in dir(gpuauc.dask) if name[0] != "_"] == gpuauc.dask.__all__


@pytest.mark.parametrize("kind", cases.SCORES)
@pytest.mark.parametrize(("chunks", "workers"), [(N, 1), (1700, 2), (500, 64)])
def test_auc_is_bit_identical(kind, chunks, workers, rng):
    y, s = cases.make(kind, rng, N)
    with dask.config.set(num_workers=workers):
        auc = roc_auc_score(da.from_array(y, chunks), da.from_array(s, chunks))
    assert auc == cases.exact_auc(y, s)


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("metric", ["roc_auc_score", "average_precision_score"])
def test_every_backend_and_its_own_arrays(metric, weighted, on_device, target, frame):
    place = target.place if on_device else np.asarray
    y, s, w = (unknown(*map(place, np.split(frame[c].to_numpy(), [2500]))) for c in "ysw")
    score = getattr(gpuauc.dask, metric)
    found = score(y, s, sample_weight=w if weighted else None, backend=target.name)
    expected = cases.reference(metric, frame.y, frame.s, frame.w if weighted else None)
    assert found == pytest.approx(expected, abs=1e-12)


CHUNKINGS = {
    "even": lambda column: da.from_array(column.to_numpy(), 2000),
    "uneven, some empty": lambda column: da.from_array(column.to_numpy(), ((0, 1, 0, N - 1, 0),)),
    "unknown": lambda column: unknown(*np.split(column.to_numpy(), [100, 4000])),
    "unknown, two": lambda column: unknown(*np.split(column.to_numpy(), [3000])),
    "column vector": lambda column: da.from_array(column.to_numpy()[:, None], (2500, 1)),
    "series": lambda column: dd.from_pandas(column, 3),
    "one-column frame": lambda column: dd.from_pandas(column.to_frame(), 1),
}


@pytest.mark.parametrize("labels", CHUNKINGS)
@pytest.mark.parametrize("scores", ["even", "unknown", "series"])
def test_rows_are_matched_by_position(labels, scores, frame):
    auc = roc_auc_score(CHUNKINGS[labels](frame.y), CHUNKINGS[scores](frame.s))
    assert auc == cases.exact_auc(frame.y, frame.s)


def test_filtered_columns_of_parquet_files(frame, tmp_path):
    frame["note"] = "x" * 50
    frame["y"] = np.where(frame.y, "spam", "ham")
    dd.from_pandas(frame, 12).to_parquet(tmp_path)
    rows, kept = dd.read_parquet(tmp_path), frame[frame.w > 0.5]
    rows = rows[rows.w > 0.5]
    found = average_precision_score(rows.y, rows.s, sample_weight=rows.w, pos_label="spam")
    expected = cases.reference("average_precision_score", kept.y == "spam", kept.s, kept.w)
    assert found == pytest.approx(expected, abs=1e-12)


def scrambled(rows):
    """The same rows, in another order on every call."""
    order = np.random.default_rng().permutation(len(rows))
    return getattr(rows, "iloc", rows)[order]


def test_columns_share_a_step_that_orders_rows_differently_each_time(frame):
    expected = cases.exact_auc(frame.y, frame.s)
    rows = dd.from_pandas(frame, 3).map_partitions(scrambled)
    assert roc_auc_score(rows.y, rows.s) == expected
    matrix = da.from_array(frame.to_numpy(np.float64), (2000, 3)).map_blocks(scrambled)
    assert roc_auc_score(matrix[:, 0], matrix[:, 1]) == expected


def test_values_that_change_between_passes_are_an_error(frame):
    y = da.from_array(frame.y.to_numpy(), 2000)
    s = y.map_blocks(lambda block: np.random.default_rng().random(len(block)), dtype=float)
    with pytest.raises(RuntimeError, match=r"changed between two passes.*persist"):
        roc_auc_score(y, s)


def test_labels_are_judged_over_all_chunks(frame):
    frame = frame.sort_values("y")
    s, expected = da.from_array(frame.s.to_numpy(), 1000), cases.exact_auc(frame.y, frame.s)
    for low, high in ((1, 2), ("no", "yes"), (-1, 1)):
        assert roc_auc_score(da.from_array(np.where(frame.y, high, low), 1000), s) == expected
    with pytest.raises(ValueError, match="more than two labels"):
        roc_auc_score(da.arange(N, chunks=1000) // 2000, s)
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="no positive"):
        assert np.isnan(roc_auc_score(da.zeros(N, chunks=1000), s))


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
def test_missing_values_are_counted_or_dropped(dtype, frame):
    absent = (frame.index < 1000) | (frame.index % 100 == 0)
    rows = dd.from_pandas(frame.assign(s=frame.s.astype(dtype).mask(absent)), 6)
    with pytest.raises(ValueError, match="y_score has 1,050 NaN or missing"):
        roc_auc_score(rows.y, rows.s)
    with pytest.raises(ValueError, match="sample_weight has 1,050 negative or non-finite"):
        roc_auc_score(rows.y, rows.w, sample_weight=rows.s.abs())
    kept = frame[~absent]
    auc = roc_auc_score(rows.y, rows.s, nan_policy="omit", decimals=2)
    assert auc == cases.exact_auc(kept.y, kept.s.astype(float).round(2))


ONES = da.ones(10, chunks=4)


@pytest.mark.parametrize(
    ("y", "s", "options", "error", "message"),
    [
        (np.ones(10), ONES, {}, TypeError, "y_true must be a Dask array or series, got ndarray"),
        (ONES, da.ones((10, 2)), {}, ValueError, r"shape \(10, 2\).*1\] - y_score\[:, 0\] if"),
        (ONES, da.ones((10, 3)), {}, ValueError, r"shape \(10, 3\).*ravel"),
        (ONES, dd.from_dict({"a": [1], "b": [2]}, 1), {}, ValueError, "y_score has 2 columns"),
        (ONES, ONES[1:], {}, ValueError, "y_score has 9 rows but y_true has 10"),
        (ONES, ONES[ONES < 0], {}, ValueError, "y_score has 0 rows but y_true has 10"),
        (ONES, ONES, {"sample_weight": ONES[1:]}, ValueError, "one weight per label"),
        (ONES, ONES, {"sample_weight": 0 * ONES}, ValueError, "sample_weight is 0 in every"),
        (ONES[:0], ONES[:0], {}, ValueError, r"have no rows\."),
        (ONES, ONES * np.nan, {"nan_policy": "omit"}, ValueError, "no rows without a missing"),
        (ONES, ONES * 1j, {}, TypeError, "y_score has dtype complex128"),
        (ONES, unknown(np.ones(5), np.ones(5, "f4")), {}, TypeError, "both float64 and float32"),
        (ONES, ONES, {"backend": "fast"}, ValueError, "backend must be one of"),
    ],
)
def test_bad_input(y, s, options, error, message):
    with pytest.raises(error, match=message):
        roc_auc_score(y, s, **options)


def test_the_callers_settings_reach_the_tasks(monkeypatch, rng):
    y, s = cases.make("logits", rng, 40_000)
    seen, summarize = [], _tasks.summarize

    def spy(metric, backend, rows, keys):
        seen.append((backend.name, rows.size))
        return summarize(metric, backend, rows, keys)

    monkeypatch.setattr(_tasks, "summarize", spy)
    with (
        dask.config.set(scheduler="threads"),
        gpuauc.config_context(memory_limit=50_000, backend="numba"),
    ):
        auc = roc_auc_score(da.from_array(y, 9000), da.from_array(s, 9000))
    assert auc == cases.exact_auc(y, s)
    assert {name for name, _ in seen} == {"numba"}
    assert max(size for _, size in seen) <= 50_000 / 7


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("roc_auc_score", {"max_fpr": 0.2}),
        ("partial_auc", {"tpr": (0.5, 0.9), "standardize": True}),
        ("operating_point", {"min_tpr": 0.9}),
        ("operating_point", {"costs": (1, 2)}),
        ("auc_interval", {"confidence_level": 0.8}),
    ],
)
def test_the_other_metrics_take_the_arguments_of_their_namesakes(name, options, rng):
    y, s = cases.make("logits", rng, N)
    found = getattr(gpuauc.dask, name)(da.from_array(y, 2500), da.from_array(s, 2500), **options)
    expected = getattr(gpuauc, name)(y, s, **options)
    assert type(found) is type(expected)
    if name == "operating_point":
        assert vars(found) == vars(expected)
    else:
        assert getattr(found, "__dict__", found) == pytest.approx(
            getattr(expected, "__dict__", expected), rel=1e-12
        )


def test_progress(frame, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    rows = dd.from_pandas(frame, 3)
    roc_auc_score(rows.y, rows.s)
    assert capsys.readouterr().err == ""
    with gpuauc.config_context(progress=True):
        roc_auc_score(rows.y, rows.s)
    assert "gpuauc: counting [" in capsys.readouterr().err


def test_without_dask_the_import_gives_the_install_command():
    code = "import sys; sys.modules['dask'] = None; import gpuauc.dask"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert (
        'ImportError: gpuauc.dask needs Dask: pip install ".[dask]" in the checkout' in run.stderr
    )


def reordered(frame, step):
    rows = dd.from_pandas(frame.assign(id=np.arange(N), user=np.arange(N) % 7), 4)
    if step == "shuffle":
        return rows.shuffle("user")
    if step == "sort with ties":
        return rows.sort_values("user")
    scores = dd.from_pandas(pd.DataFrame({"id": np.arange(N)[::-1], "s": frame.s.values[::-1]}), 3)
    return rows.drop(columns="s").merge(scores, on="id", broadcast=step == "broadcast")


@pytest.mark.parametrize("method", ["disk", "tasks"])
@pytest.mark.parametrize("step", ["merge", "broadcast", "shuffle", "sort with ties"])
def test_rows_after_a_shuffle_are_paired_rightly_or_refused(frame, step, method):
    expected = cases.exact_auc(frame.y, frame.s)
    with dask.config.set({"dataframe.shuffle.method": method}):
        rows = reordered(frame, step)
        for y, s in [(rows.y, rows.s.values), (rows.y.values, rows.s.to_dask_array())]:
            with pytest.raises(ValueError, match=r"different orders.*persist"):
                roc_auc_score(y, s)
        assert roc_auc_score(rows.y == 1, rows.s.repartition(npartitions=2)) == expected
        matrix, kept = rows[["y", "s"]].astype(float).values, rows.persist()
        assert roc_auc_score(matrix[:, 0], matrix[:, 1]) == expected
        assert roc_auc_score(kept.y, kept.s.values) == expected


def test_columns_of_two_frames_must_be_sorted_and_not_merely_merged(frame, rng):
    frame["id"] = rng.permutation(N)
    labels, scores = dd.from_pandas(frame, 3), dd.from_dict(frame[::-1].to_dict("list"), 4)
    found = roc_auc_score(labels.sort_values("id").y, scores.set_index("id").s)
    assert found == cases.exact_auc(frame.y, frame.s)
    with pytest.raises(ValueError, match="y_score comes from a merge or a shuffle that y_true"):
        roc_auc_score(labels.y, labels[["id"]].merge(scores, on="id").s)


def test_arrays_may_be_put_in_a_given_order(frame, rng):
    order = rng.permutation(N)
    y, s = da.from_array(frame.y.values, 2000)[order], da.from_array(frame.s.values[order], 2000)
    assert roc_auc_score(y, s) == cases.exact_auc(frame.y, frame.s)


def test_columns_of_two_parquet_datasets(frame, tmp_path):
    """Dask joins the partitions of a dataset of which it reads only a small share."""
    dd.from_pandas(frame[["y", "w"]].assign(note="x" * 50), 6).to_parquet(tmp_path / "labels")
    dd.from_pandas(frame[["s"]], 6).to_parquet(tmp_path / "scores")
    labels, scores = (dd.read_parquet(tmp_path / name) for name in ("labels", "scores"))
    found = average_precision_score(labels.y, scores.s, sample_weight=labels.w)
    expected = cases.reference("average_precision_score", frame.y, frame.s, frame.w)
    assert found == pytest.approx(expected, abs=1e-12)
