"""The gains table: what each tenth of the rows holds, from the highest scores down."""

from __future__ import annotations

import numpy as np

from gpuauc._api.table import TieTable
from gpuauc._report.layout import Fields

_DECILES = 10
_ROUNDING = 1e-12


def gains_table(table: TieTable) -> list[Fields]:
    """A decile ends with the score that completes it, so no tie is split.

    One that a tie has swallowed whole is left out, and the tie takes the last one's number.
    """
    pos, neg = table.pos, table.neg
    running = np.cumsum(pos + neg)
    shares = np.arange(1, _DECILES + 1) / _DECILES
    ends = np.searchsorted(running, running[-1] * (shares - _ROUNDING * shares))
    ends[-1] = len(table) - 1
    deciles = {end: decile for decile, end in enumerate(ends.tolist(), 1)}
    starts = [0, *(end + 1 for end in deciles)][:-1]
    own_pos, own_neg = np.add.reduceat(pos, starts), np.add.reduceat(neg, starts)
    sizes, found = (own_pos + own_neg).cumsum(), own_pos.cumsum()
    rate, depth, gain = own_pos / (own_pos + own_neg), sizes / sizes[-1], found / found[-1]
    scores = table.scores[list(deciles)]
    columns = {
        "decile": np.array(list(deciles.values())),
        "threshold": scores.astype(np.int8) if scores.dtype == bool else scores,
        "pos": own_pos,
        "neg": own_neg,
        "rate": rate,
        "lift": rate / (found[-1] / sizes[-1]),
        "depth": depth,
        "gain": gain,
        "cumulative_lift": gain / depth,
    }
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
