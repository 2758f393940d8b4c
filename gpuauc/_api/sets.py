"""The arguments that `verification` and `retrieval` share: one set of embeddings, or two."""

from __future__ import annotations

from typing import Any, NamedTuple, get_args

from gpuauc._backends.contract import Backend
from gpuauc._compute.engine import DEFAULT_MAX_PAIRS
from gpuauc._compute.tiled.embeddings import Similarity
from gpuauc._compute.tiled.overlap import SharedRows
from gpuauc._dispatch import choose
from gpuauc._inputs.column import Column
from gpuauc._inputs.transfer import Origin
from gpuauc._settings import config
from gpuauc._validation.embeddings import read_set
from gpuauc._validation.options import check_choice


class Sets(NamedTuple):
    vectors: tuple[Column, ...]
    ids: tuple[Column, ...]
    n_pairs: int
    anchor: Column
    """The set whose device does the work, and gets the results."""
    origin: Origin

    def choose(self, requested: str | None, work: str) -> Backend:
        """Host data goes to a GPU only if the products can be made there."""
        chosen = choose(requested, self.n_pairs, self.anchor, work=work)
        if chosen.loads_to_gpu and not self.anchor.on_gpu:
            with chosen.scope(self.anchor):
                is_able = chosen.multiplies_on_gpu()
            if not is_able:
                return choose(requested, self.n_pairs, self.anchor, work=work, host_to_gpu=False)
        return chosen


def read_sets(
    embeddings: Any, ids: Any, against: Any, against_ids: Any, similarity: str, shared_rows: str
) -> Sets:
    check_choice(similarity, "similarity", get_args(Similarity))
    check_choice(shared_rows, "shared_rows", get_args(SharedRows))
    if (against is None) != (against_ids is None):
        raise ValueError("Pass against and against_ids together, or neither.")
    sets = [read_set(embeddings, ids, "embeddings", "ids")]
    if against is not None:
        sets.append(read_set(against, against_ids, "against", "against_ids"))
    vectors, id_columns = zip(*sets, strict=True)
    anchor = next((column for column in vectors if column.on_gpu), vectors[0])
    origin = Origin.of(embeddings if anchor is vectors[0] else against)
    return Sets(vectors, id_columns, _count_pairs(vectors), anchor, origin)


def _count_pairs(columns: tuple[Column, ...]) -> int:
    (n_rows, width), (n_others, other_width) = columns[0].shape, columns[-1].shape
    if width != other_width:
        raise ValueError(
            f"embeddings has width {width:,} but against has width {other_width:,}; "
            "pass embeddings of one model."
        )
    n_pairs = n_rows * n_others if len(columns) > 1 else n_rows * (n_rows - 1) // 2
    if n_pairs > (limit := config.current().max_pairs or DEFAULT_MAX_PAIRS):
        raise ValueError(
            f"These embeddings make {n_pairs:,} pairs, and max_pairs is {limit:,}. "
            "Pass fewer, or call set_config(max_pairs=...)."
        )
    return n_pairs
