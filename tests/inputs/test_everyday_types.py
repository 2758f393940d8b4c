"""Ids as data frames hold them, and numbers as SQL gives them."""

import datetime
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

import gpuauc

RNG = np.random.default_rng(0)
Y, CODES = (
    np.arange(120) % 2,
    RNG.permutation(np.arange(120) // 2 % 6 * 2 + np.arange(120) % 2) // 2,
)
SCORES = Y + RNG.standard_normal(120)
DAYS = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(31 * CODES, "D"))
FRAME = pd.DataFrame(
    {
        "site": np.array(["a", "b", "c"])[CODES // 2],
        "day": DAYS[0] + pd.to_timedelta(CODES % 2, "D"),
    }
)
# Each rises with the codes.
IDS = {
    "NumPy dates": DAYS.to_numpy(),
    "pandas dates": DAYS,
    "zoned": DAYS.dt.tz_localize("UTC"),
    "Python dates": DAYS.dt.date.tolist(),
    "durations": DAYS - DAYS.min(),
    "periods": DAYS.dt.to_period("M"),
    "intervals": pd.cut(CODES, 6),
    "polars dates": pl.Series(DAYS.dt.date.tolist()),
    "Arrow dates": pa.array(DAYS.dt.date.tolist()),
    "UUIDs": [uuid.UUID(int=int(code)) for code in CODES],
    "long decimals": [Decimal(2**62 + int(code)) for code in CODES],
    "pandas frame": FRAME,
    "polars frame": pl.from_pandas(FRAME),
    "polars struct": pl.from_pandas(FRAME).to_struct(),
    "Arrow table": pa.table(FRAME),
    "MultiIndex": pd.MultiIndex.from_frame(FRAME),
    "records": FRAME.to_records(index=False),
    "dict": dict(FRAME.items()),
    "list of columns": [FRAME.site, FRAME.day],
    "list of tuples": list(FRAME.itertuples(index=False)),
    "column of tuples": FRAME.apply(tuple, axis=1),
    "matrix": np.stack([CODES // 2, CODES % 2], axis=1),
}


@pytest.mark.filterwarnings("ignore:Intervals and tests rest on")
@pytest.mark.parametrize("kind", IDS)
def test_any_ids_name_the_same_groups(kind):
    ids, each = (
        IDS[kind],
        [roc_auc_score(Y[own], SCORES[own]) for own in np.equal.outer(range(6), CODES)],
    )
    assert gpuauc.grouped_auc(Y, SCORES, ids).auc == pytest.approx(each)
    assert gpuauc.mean_roc(Y, SCORES, ids).auc == pytest.approx(each)
    clustered = gpuauc.auc_interval(Y, SCORES, clusters=CODES)
    assert gpuauc.auc_interval(Y, SCORES, clusters=ids) == clustered


def test_a_report_takes_them_too():
    found, expected = (gpuauc.evaluate(Y, {"a": SCORES}, groups=ids) for ids in (FRAME, CODES))
    assert found.to_dict() == expected.to_dict()


def test_the_groups_come_back_as_they_were_given(target):
    def groups(ids):
        return list(
            gpuauc.grouped_auc(*map(target.place, (Y, SCORES)), ids, backend=target.name).groups
        )

    for kind in ("NumPy dates", "zoned", "periods", "intervals", "list of tuples"):
        assert groups(IDS[kind]) == sorted(set(IDS[kind]))
    assert groups(target.place(IDS["matrix"])) == [(i // 2, i % 2) for i in range(6)]


@pytest.mark.parametrize(
    "ids",
    [
        DAYS.mask(CODES == 0),
        DAYS.mask(CODES == 0).dt.date.tolist(),
        DAYS.mask(CODES == 0).dt.to_period("M"),
        pl.from_pandas(DAYS.mask(CODES == 0)),
        FRAME.assign(site=FRAME.site.mask(CODES == 0)),
        FRAME.assign(site=np.where(CODES == 0, np.nan, CODES // 2)),
    ],
)
def test_a_missing_id_follows_the_policy(ids):
    with pytest.raises(ValueError, match="groups has 20 NaN or missing"):
        gpuauc.grouped_auc(Y, SCORES, ids)
    found = gpuauc.grouped_auc(Y, SCORES, ids, nan_policy="omit")
    assert found.auc.tolist() == gpuauc.grouped_auc(Y, SCORES, CODES).auc.tolist()[1:]


def test_a_frame_in_the_shape_of_the_labels_has_an_id_in_each_cell():
    y, scores, ids = (column.reshape(-1, 2) for column in (Y, SCORES, CODES))
    assert gpuauc.grouped_auc(y, scores, pd.DataFrame(ids)).groups.tolist() == list(range(6))


@pytest.mark.parametrize(
    ("ids", "error", "message"),
    [
        ({"a": [1, 2], "b": [1]}, ValueError, "groups must have columns of one length"),
        (["a", datetime.date(2024, 1, 1)], TypeError, "groups mixes 'a' with datetime.date"),
        ([{}, {}], TypeError, "got a dict"),
    ],
)
def test_bad_ids(ids, error, message):
    with pytest.raises(error, match=message):
        gpuauc.grouped_auc([0, 1], [1, 2], ids)


@pytest.mark.parametrize("kind", ["NumPy dates", "Python dates", "periods"])
def test_dates_are_no_scores(kind):
    with pytest.raises(TypeError, match=r"y_score .*(dtype datetime64|got a date|got a Period)"):
        gpuauc.roc_auc_score(Y, IDS[kind])


@pytest.mark.parametrize("n_distinct", [300, 10**6])
@pytest.mark.parametrize("prefix", ["", "é"])
@pytest.mark.parametrize("holder", [np.array, np.ndarray.tolist, pd.Series])
def test_much_text(rng, monkeypatch, holder, prefix, n_distinct):
    monkeypatch.setattr("gpuauc._inputs.host._TEXT_BLOCK", 1000)
    text = prefix + rng.integers(n_distinct, size=5000).astype(str)
    distinct, counts = np.unique(text, return_counts=True)
    found = gpuauc.grouped_auc(np.repeat([0, 1], 5000), np.arange(10_000), holder(np.tile(text, 2)))
    assert (found.groups.tolist(), found.n_pos.tolist()) == (distinct.tolist(), counts.tolist())


@pytest.mark.parametrize(
    "holder",
    [list, pd.Series, pl.Series, pa.array, lambda x: pd.arrays.ArrowExtensionArray(pa.array(x))],
)
def test_decimals(holder):
    scores, weights = SCORES.round(1), np.abs(SCORES).round(2)
    columns = [[Decimal(f"{x:.2f}") for x in column] for column in (Y, scores, weights)]
    columns[1][0] = None
    y, given, weighted = map(holder, columns)
    found = gpuauc.roc_auc_score(y, given, sample_weight=weighted, nan_policy="omit")
    assert found == pytest.approx(roc_auc_score(Y[1:], scores[1:], sample_weight=weights[1:]))


def test_decimals_are_refused_only_where_two_scores_would_tie():
    close = [Decimal("0.1"), Decimal("0.10000000000000000000001")]
    with pytest.raises(ValueError, match=r"y_score has 0\.1\d* and 0\.1\d*, which would tie"):
        gpuauc.roc_auc_score([0, 1], close)
    assert gpuauc.roc_auc_score([0, 1], [1, 2], sample_weight=close) == 1
    assert gpuauc.roc_auc_score([0, 1], [Decimal("0.1"), Decimal("0.100")]) == 0.5
    assert gpuauc.roc_auc_score([0, 1], [Decimal(2**60), Decimal(2**60 + 1)]) == 1
    with pytest.raises(ValueError, match="y_score has 1 NaN"):
        gpuauc.roc_auc_score([0, 1], [Decimal("NaN"), Decimal(1)])


def test_ids_that_differ_by_a_last_nul_stay_apart():
    ids = [f"{i // 2}" + "\0" * (i % 2) for i in range(5000)]
    found = gpuauc.grouped_auc(np.repeat([0, 1], 5000), np.arange(10_000), ids * 2)
    assert found.groups.tolist() == sorted(ids)


@pytest.mark.parametrize("kind", ["pandas dates", "periods", "pandas frame"])
def test_such_groups_go_into_a_data_frame(kind):
    found = gpuauc.grouped_auc(Y, SCORES, IDS[kind])
    assert found.to_frame()["group"].tolist() == list(found.groups)
