"""The tie table of a sample too large to sort at once, or a quick refusal if it cannot fit."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Rows, Table
from gpuauc._compute.budget import (
    entry_bytes,
    fits,
    is_small,
    memory_limit,
    most_entries,
    sample_bytes,
    too_large_error,
    with_retries,
)
from gpuauc._compute.chunks import chunks
from gpuauc._compute.histograms import BIN_BITS
from gpuauc._compute.passes import Shards, chunk_rows, survey
from gpuauc._compute.plan import Plan, PlannedRange
from gpuauc._compute.rows import join
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64, INT64, DType
from gpuauc._metrics.running import class_totals
from gpuauc._process.progress import Progress
from gpuauc._validation.policy import require_weight
from gpuauc._validation.sample import Sample

_WAY_OUT = (
    "Round the scores with decimals=, or ask for a single figure, such as an area or an operating "
    "point, which works within any limit"
)
# Of n rows, 16 * sqrt(n) hold about 128 tied pairs if every score occurs twice.
_DRAWN_PER_ROOT = 16


def compute_table(sample: Sample, result_bytes: int = 0) -> Table:
    """The tie table, unless it cannot fit along with `result_bytes` for each of its entries.

    It is called within the sample's scope, and raises for bad input.
    """
    table = _within_limit(sample, result_bytes)
    if not (table.pos.shape[0] or sample.policy.allow_empty):
        require_weight(sum(class_totals(sample.backend, table)))
    return table


def _within_limit(sample: Sample, result_bytes: int) -> Table:
    backend, dtype = sample.backend, sample.key_dtype
    entry = entry_bytes(dtype)
    # While its pieces are joined, the table exists twice.
    by_ranges = functools.partial(_by_ranges, sample, entry + max(entry, result_bytes))

    def at_once() -> Table:
        with contextlib.suppress(MemoryError):
            return sample.run(backend.tie_table)
        return with_retries(backend, by_ranges, sample_bytes(sample), has_failed=True)

    if is_small(sample):
        return at_once()
    need = sample_bytes(sample)
    if fits(backend, max(need, most_entries(dtype, sample.size) * (entry + result_bytes))):
        return at_once()
    limit = memory_limit(backend)
    point_bytes = entry + max(entry * (need > limit), result_bytes)
    if dtype.width > BIN_BITS:
        n_points = with_retries(backend, functools.partial(fewest_distinct, sample), limit)
        _check_size(sample, n_points, point_bytes, limit)
    table = with_retries(backend, by_ranges, limit) if need > limit else at_once()
    _check_size(sample, table.scores.shape[0], point_bytes, limit)
    return table


def _check_size(sample: Sample, n_points: int, point_bytes: int, limit: int) -> None:
    if n_points * point_bytes > limit:
        what = f"{sample.scores.name} has at least {n_points:,} distinct values, and the result"
        raise too_large_error(n_points * point_bytes, limit, what, _WAY_OUT)


def _by_ranges(sample: Sample, point_bytes: int, budget: int) -> Table:
    backend, dtype = sample.backend, sample.key_dtype
    limit = memory_limit(backend)
    shards = Shards(survey(sample, budget // 2), None, budget // 2)  # The rest is for the table.
    plan = shards.plan
    is_wide = plan.low < plan.high
    n_points = int(np.count_nonzero(~is_wide))

    def sort(rows: Rows, _: PlannedRange) -> Table:
        nonlocal n_points
        table = backend.tie_table(rows)
        n_points += table.scores.shape[0]
        _check_size(sample, n_points, point_bytes, limit)
        return table

    edges = [-1, *np.flatnonzero(is_wide).tolist(), is_wide.size]
    between = (np.arange(start + 1, stop) for start, stop in itertools.pairwise(edges))
    pieces = [_single_keys(backend, plan.take(next(between)), dtype)]
    for table, index in zip(shards.map(sort, plan.ranges(is_wide)), between, strict=True):
        pieces += [table, _single_keys(backend, plan.take(index), dtype)]
    if len(pieces) == 1:  # As with all 16-bit scores.
        return pieces[0]._replace(row_counts=shards.row_counts)
    scores, pos, neg = (backend.xp.concat([piece[i] for piece in pieces]) for i in range(3))
    return Table(scores, pos, neg, None, shards.row_counts)


def fewest_distinct(sample: Sample, budget: int) -> int:
    """A number of distinct scores that the sample all but surely reaches, from a few of its rows.

    Each row is drawn with chance ``q``. If ``f1`` scores are drawn once and ``f2`` twice, then by
    Cauchy-Schwarz at least ``f1**2 / (2 * f2 + f1 * q / (1 - q))`` are expected to go unseen (the
    Chao1 bound, for sampling without replacement). Both counts are first moved six standard
    deviations toward fewer scores.
    """
    backend, xp = sample.backend, sample.backend.xp
    chunk = chunk_rows(sample, budget)
    chance = min(_DRAWN_PER_ROOT * math.sqrt(sample.size), chunk, sample.size / 2) / sample.size
    rng = np.random.default_rng(0)

    def draw(rows: Rows) -> Rows:
        chosen = rng.choice(
            rows.size, rng.binomial(rows.size, chance), replace=False, shuffle=False
        )
        index = backend.asarray(Column(np.sort(chosen), INT64))
        scores, weights = (
            column
            and column._replace(
                values=xp.take(backend.asarray(column), index), on_gpu=backend.on_gpu
            )
            for column in (rows.scores, rows.weights)
        )
        assert scores is not None
        negative = xp.zeros(chosen.size, dtype=xp.uint8, device=backend.device)
        return backend.select(Rows.classified(negative, scores, weights), 0, scores.dtype.max_key)

    with Progress("sampling", sample.size) as progress:
        pieces = [draw(rows) for rows in chunks(sample, chunk, progress)]
    drawn = join(backend, pieces, sum(piece.size for piece in pieces))
    times = backend.tie_table(drawn._replace(weights=None)).neg
    once, twice = (int(xp.count_nonzero(times == n)) for n in (1, 2))
    f1, f2 = max(math.sqrt(once) - 3, 0) ** 2, (math.sqrt(twice) + 3) ** 2 + 9
    unseen = f1**2 / (2 * f2 + f1 * chance / (1 - chance))
    estimate = int(times.shape[0] + unseen)
    unit = 10 ** max(len(str(estimate)) - 2, 0)
    return int(estimate // unit * unit)


def _single_keys(backend: Backend, plan: Plan, dtype: DType) -> Table:
    """The table of ranges that are one key each."""
    totals = FLOAT64 if plan.pos.dtype == np.float64 else INT64
    return Table(
        backend.asarray(Column(plan.table(dtype).scores, dtype.decoded)),
        backend.asarray(Column(plan.pos, totals)),
        backend.asarray(Column(plan.neg, totals)),
    )
