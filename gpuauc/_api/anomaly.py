"""`aupro`, `pro_curve` and `pixel_table`: how well anomaly maps find the regions of defects."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gpuauc._api.table import TieTable
from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._compute.tiled.pixels import Pixels
from gpuauc._dispatch import choose
from gpuauc._inputs.dtypes import FLOAT64, Array, DType
from gpuauc._inputs.transfer import Origin
from gpuauc._metrics.curves import roc_points
from gpuauc._metrics.merge import merge_tables, widen
from gpuauc._metrics.metric import Metric, Result
from gpuauc._metrics.regions import AUPRO, absent_pixels
from gpuauc._metrics.running import class_totals
from gpuauc._metrics.thresholds import OperatingPoint
from gpuauc._storage.pickling import check_version, public
from gpuauc._validation.docstrings import shared_parameters
from gpuauc._validation.images import check_ignore_index, read_stacks
from gpuauc._validation.options import check_choice, check_max_fpr

_NO_INTERVALS = (
    "A PixelTable gives no intervals: the pixels of an image err together, and the table does not "
    "keep which image each is from. Give the pixels to gpuauc.auc_interval or gpuauc.evaluate, "
    "with each one's image as clusters=."
)


@public
class PixelTable(TieTable):
    """The `TieTable` of the pixels of anomaly maps, which also knows their regions.

    Its `auc`, `average_precision` and ``operating_point(maximize="f1")`` are the pixel AUROC, AP
    and best F1. It refuses intervals, since pixels are not independent. See `pixel_table`.
    """

    __slots__ = ("_weights",)
    _weights: Array | None
    """At each entry that has defect pixels, the sum of one over their regions' sizes. None after a
    merge with a plain table, whose rows have no regions."""

    def __init__(self) -> None:
        raise TypeError("A PixelTable is made by gpuauc.pixel_table.")

    @classmethod
    def _with_weights(
        cls, backend: Backend, table: Table, dtype: DType, origin: Origin, weights: Array | None
    ) -> PixelTable:
        self = cls._of(backend, table, dtype, origin)
        self._weights = weights
        return self

    def __getstate__(self) -> dict[str, Any]:
        with self._scope():
            weights = None if self._weights is None else self._backend.to_host(self._weights)
        return super().__getstate__() | {"version": 2, "weights": weights}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(state["version"], 2, "PixelTable")  # Version 1 always had weights.
        super().__setstate__(state | {"version": 1})
        self._weights = state["weights"]

    @shared_parameters
    def aupro(self, *, max_fpr: float = 0.3) -> float:
        """The area under the PRO curve, as `gpuauc.aupro` defines it.

        Parameters
        ----------
        {pro.max_fpr}
        """
        metric = AUPRO(check_max_fpr(max_fpr))
        with self._scope():
            return metric.of_table(self._backend, self._by_region())

    def pro_curve(self) -> tuple[Array, Array, Array]:
        """``fpr, pro, thresholds``, at infinity and then at each distinct score, falling."""
        with self._scope():
            if cause := absent_pixels(*class_totals(self._backend, self._table)):
                raise ValueError(f"There is no PRO curve: {cause}.")
            points = roc_points(self._backend, self._by_region(), self._dtype, False)
            fpr, pro, thresholds = map(self._origin.restore, points)
        return fpr, pro, thresholds

    def merged(self, other: TieTable) -> TieTable:
        """A new table of the pixels of both. It has no regions if the other is a plain table."""
        both, backend = super().merged(other), self._backend
        if not isinstance(other, PixelTable) or self._weights is None or other._weights is None:
            return both
        with self._scope():
            sides = [part._defects_on(backend, both._dtype) for part in (self, other)]
            weights = merge_tables(backend, sides, both._dtype).pos
        return self._with_weights(backend, both._table, both._dtype, self._origin, weights)

    def _merged_into(self, both: TieTable) -> TieTable:
        return self._with_weights(both._backend, both._table, both._dtype, both._origin, None)

    def _read(self, metric: Metric[Result]) -> Result:
        found = super()._read(metric)
        if isinstance(found, OperatingPoint):
            found._with_intervals(_NO_INTERVALS)
        return found

    def _counts(self, method: str) -> Table:
        raise ValueError(_NO_INTERVALS)

    def _defects_on(self, backend: Backend, dtype: DType) -> Table:
        """The weighted table of the defect pixels alone, in another backend's arrays."""
        scores = self._column(self._table.scores[self._table.pos > 0], self._dtype)
        weights = backend.asarray(self._column(self._weights, FLOAT64))
        return Table(widen(backend, scores, dtype), weights, backend.xp.zeros_like(weights))

    def _by_region(self) -> Table:
        if self._weights is None:
            raise ValueError(
                "This table was merged with a plain TieTable, whose rows have no regions. Build "
                "each part with gpuauc.pixel_table."
            )
        xp, (scores, pos, neg) = self._backend.xp, self._table[:3]
        weights = xp.zeros_like(pos, dtype=xp.float64)
        self._backend.scatter_add(weights, xp.nonzero(pos > 0)[0], self._weights)
        return Table(scores, weights, xp.astype(neg, xp.float64))


@shared_parameters
def aupro(
    masks: Any,
    anomaly_maps: Any,
    *,
    max_fpr: float = 0.3,
    connectivity: int = 8,
    ignore_index: int | None = None,
    backend: str | None = None,
) -> float:
    """The area under the curve of per-region overlap against FPR (Bergmann et al., 2021).

    At a threshold, the overlap is the mean, over the masks' connected regions, of the share of each
    that is flagged. The FPR is over the normal pixels of all images. Every distinct score is a
    threshold. Only the defect pixels are sorted, and memory follows their number.

    With no defect pixel or no normal one it is NaN, with an `UndefinedMetricWarning`.

    Parameters
    ----------
    {masks, anomaly_maps, pro.max_fpr, connectivity, pro.ignore_index, backend}

    Examples
    --------
    >>> aupro([[[1, 0, 0, 1, 1]]], [[[9, 1, 5, 7, 3]]], max_fpr=0.5)
    0.75
    """
    metric = AUPRO(check_max_fpr(max_fpr))
    with _pixels(masks, anomaly_maps, connectivity, ignore_index, backend, "gaps") as pixels:
        return pixels.aupro(metric)


@shared_parameters
def pro_curve(
    masks: Any,
    anomaly_maps: Any,
    *,
    connectivity: int = 8,
    ignore_index: int | None = None,
    backend: str | None = None,
) -> tuple[Array, Array, Array]:
    """The per-region overlap against the FPR of the normal pixels. See `aupro`.

    Parameters
    ----------
    {masks, anomaly_maps, connectivity, pro.ignore_index, backend}

    Returns
    -------
    fpr, pro, thresholds : array of float64
        At infinity, and then at each distinct score, falling.

    Examples
    --------
    >>> fpr, pro, thresholds = pro_curve([[[1, 0, 1, 1]]], [[[9, 5, 7, 3]]])
    >>> fpr, pro
    (array([0., 0., 0., 1., 1.]), array([0.  , 0.5 , 0.75, 0.75, 1.  ]))
    """
    return pixel_table(
        masks, anomaly_maps, connectivity=connectivity, ignore_index=ignore_index, backend=backend
    ).pro_curve()


@shared_parameters
def pixel_table(
    masks: Any,
    anomaly_maps: Any,
    *,
    connectivity: int = 8,
    ignore_index: int | None = None,
    backend: str | None = None,
) -> PixelTable:
    """Rank the pixels once, for AUPRO, the PRO curve and the metrics of a `TieTable`.

    Parameters
    ----------
    {masks, anomaly_maps, connectivity, pro.ignore_index, backend}

    Examples
    --------
    >>> table = pixel_table([[[1, 0, 0, 1, 1]]], [[[9, 1, 5, 7, 3]]])
    >>> table.aupro(max_fpr=0.5), round(table.auc(), 3)
    (0.75, 0.833)
    """
    with _pixels(masks, anomaly_maps, connectivity, ignore_index, backend, "table") as pixels:
        table, weights = pixels.tie_table()
    origin = Origin.of(anomaly_maps[0] if isinstance(anomaly_maps, list | tuple) else anomaly_maps)
    return PixelTable._with_weights(pixels.backend, table, pixels.dtype, origin, weights)


@contextmanager
def _pixels(
    masks: Any,
    anomaly_maps: Any,
    connectivity: int,
    ignore_index: int | None,
    backend: str | None,
    work: str,
) -> Iterator[Pixels]:
    check_choice(connectivity, "connectivity", (4, 8))
    ignore_index = check_ignore_index(ignore_index)
    stacks = read_stacks(masks, anomaly_maps)
    columns = [stack.maps for stack in stacks] + [stack.masks for stack in stacks]
    anchor = next((column for column in columns if column.on_gpu), columns[0])
    chosen = choose(backend, sum(stack.maps.size for stack in stacks), anchor, work=work)
    with chosen.scope(anchor):
        yield Pixels(chosen, stacks, connectivity, ignore_index)
