"""The mean ROC curve of several folds, from one table with a segment for each."""

from __future__ import annotations

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import Array
from gpuauc._process.progress import Progress
from gpuauc._stats.polyline import Polyline, false_positives, run_ends

# Heights worked out in one step, over all the folds.
_HOST_HEIGHTS, _GPU_HEIGHTS = 2**14, 2**22


def mean_curve(
    backend: Backend, table: Table, counted: Array, grid: Array | None
) -> tuple[Array, Array, Array]:
    """FPRs, and the mean and standard deviation of TPR over the `counted` folds, of which some are.

    An FPR at which the mean rises vertically appears twice: at the foot, and at the top.
    """
    xp = backend.xp
    offsets = table.offsets
    if offsets is None:
        offsets = xp.asarray([0, table.pos.shape[0]], device=backend.device)
    # The folds' curves lie end to end along one polyline.
    curve = Polyline.of(backend, table)
    tp_ends, fp_ends = (xp.take(totals, offsets) for totals in curve)
    if grid is None:
        grid = _corners(backend, table, curve, offsets, fp_ends)
    tp_origin, fp_origin = (ends[:-1][counted][:, None] for ends in (tp_ends, fp_ends))
    n_pos, n_neg = ((ends[1:] - ends[:-1])[counted][:, None] for ends in (tp_ends, fp_ends))

    def heights(fpr: Array) -> Array:
        """Each fold's TPR at the foot and then the top of each FPR."""
        fp = xp.reshape(fp_origin + false_positives(xp, fpr[None, :], n_neg), (-1,))
        foot, top = (curve.edge_at(xp, fp, side).height(xp, fp) for side in ("left", "right"))
        tp = xp.reshape(xp.stack([foot, top], axis=1), (n_pos.shape[0], -1))
        # At either end, a vertical step runs on into the neighbouring fold's.
        return xp.clip((tp - tp_origin) / n_pos, 0.0, 1.0)

    size = grid.shape[0]
    width = max(1, (_GPU_HEIGHTS if backend.on_gpu else _HOST_HEIGHTS) // n_pos.shape[0])
    mean, spread = (xp.empty(2 * size, dtype=xp.float64, device=backend.device) for _ in range(2))
    with Progress("averaging", size) as progress:
        for start in range(0, size, width):
            stop = min(start + width, size)
            tpr = heights(grid[start:stop])
            mean[2 * start : 2 * stop] = xp.mean(tpr, axis=0)
            spread[2 * start : 2 * stop] = xp.std(tpr, axis=0)
            progress.advance(stop - start)
    keep = xp.ones(2 * size, dtype=xp.bool, device=backend.device)
    keep[0::2] = mean[0::2] < mean[1::2]
    kept = xp.nonzero(keep)[0]
    return xp.take(grid, kept // 2), xp.take(mean, kept), xp.take(spread, kept)


def _corners(
    backend: Backend, table: Table, curve: Polyline, offsets: Array, fp_ends: Array
) -> Array:
    """0, 1 and every FPR at which some fold's curve may bend, rising."""
    xp = backend.xp
    points = xp.nonzero(run_ends(backend, table))[0] + 1
    fold = xp.searchsorted(offsets, points) - 1
    first, last = xp.take(fp_ends, fold), xp.take(fp_ends, fold + 1)
    rates = (xp.take(curve.fp, points) - first) / xp.clip(last - first, min=1.0)
    ends = xp.asarray([0.0, 1.0], dtype=xp.float64, device=backend.device)
    rates = xp.sort(xp.concat([ends, rates]), stable=False)
    return xp.concat([rates[:1], rates[1:][rates[1:] > rates[:-1]]])
