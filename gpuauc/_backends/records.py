"""What goes into the backends' primitives, and what comes out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import UINT8, Array

NEGATIVE, POSITIVE, SKIPPED = 0, 1, 2
"""A row's class."""

MAX_SEGMENTS = 2**31 - 1
MAX_SEGMENT_ROWS = 2**32
"""A segment of this many rows has at most 2**62 pairs, so its counts fit in int64."""

PRECISION_BITS = 96
"""Every bit of a float64 precision is kept, up to 2**44 rows."""

_ALL_BITS = 2**64 - 1


class Rows(NamedTuple):
    """Labelled scores: columns of one length (possibly 0), each as `Backend.load` returns it.

    Every primitive gives a row its class by the same steps, in its first pass over the data:

    1. If its label's key is `ignored`, it is skipped and counted nowhere.
    2. A NaN label, a NaN score and a negative or non-finite weight are each counted in the
       `RowCounts`, and any of them skips the row.
    3. It is positive if its label's key is `positive`, and otherwise negative. The row counts take
       it as that, and keep the lowest and highest label key of the negatives.
    4. If its weight is zero, it is skipped after all.

    Backends raise nothing about the data; whoever reads the row counts does.
    """

    labels: Column
    scores: Column
    positive: int | None = POSITIVE
    ignored: int | None = None
    weights: Column | None = None
    """float64 weights, or int64 counts."""
    segments: Column | None = None
    """int32, each in ``range(n_segments)``, in any order. If None, row ``i`` is in segment
    ``i % n_segments``, as the columns of a row-major matrix are; `n_segments` divides the size."""
    n_segments: int = 1

    @property
    def size(self) -> int:
        return int(self.scores.values.shape[0])

    @classmethod
    def classified(cls, classes: Array, scores: Column, weights: Column | None = None) -> Rows:
        """Rows whose labels are uint8 classes, such as `Backend.classify` returns."""
        labels = Column(classes, UINT8, on_gpu=scores.on_gpu)
        return cls(labels, scores, POSITIVE, SKIPPED, weights)


class RowCounts(NamedTuple):
    """What one pass found in the rows. See `Rows`."""

    n_pos: int = 0
    n_neg: int = 0
    nan_scores: int = 0
    nan_labels: int = 0
    bad_weights: int = 0
    low_label: int = _ALL_BITS
    high_label: int = 0
    """With no negative row, the two label keys keep these defaults."""

    def merged(self, other: RowCounts) -> RowCounts:
        """The row counts of both sets of rows, whose labels have one dtype."""
        return RowCounts(
            self.n_pos + other.n_pos,
            self.n_neg + other.n_neg,
            self.nan_scores + other.nan_scores,
            self.nan_labels + other.nan_labels,
            self.bad_weights + other.bad_weights,
            min(self.low_label, other.low_label),
            max(self.high_label, other.high_label),
        )

    @classmethod
    def of_classes(cls, n_pos: int, n_neg: int, nan_scores: int) -> RowCounts:
        """As rows would give them whose labels are 0 and 1."""
        return cls(n_pos, n_neg, nan_scores, low_label=0 if n_neg else _ALL_BITS)

    @classmethod
    def from_counters(cls, counters: Sequence[int]) -> RowCounts:
        """Read a host copy of the counters in which row counts are kept on a device.

        They are `N_COUNTERS` 64-bit words that start at zero, one for each field in order. The
        counts are added to. The last two are unsigned maxima: of ``~low_label`` (complemented in
        64 bits) and of ``high_label``.
        """
        words = [int(word) & _ALL_BITS for word in counters]
        words[5] ^= _ALL_BITS
        return cls(*words)

    def to_counters(self) -> list[int]:
        """The inverse of `from_counters`, as unsigned words."""
        return [*self[:5], self.low_label ^ _ALL_BITS, self.high_label]


N_COUNTERS = len(RowCounts._fields)


class Counts(NamedTuple):
    """Pairs of a positive and a negative row, as Python integers: they may pass 2**64."""

    wins: int
    """The pairs in which the positive has the higher score."""
    ties: int
    row_counts: RowCounts


class WeightedCounts(NamedTuple):
    """The weight of each class, and of the pairs, each of which weighs its rows' product."""

    total_pos: float
    total_neg: float
    won: float
    lost: float
    """The pairs in which the positive, or the negative, has the higher score. A tie gives half to
    each. The two may share any scale that keeps them finite, so only their ratio is meaningful."""
    row_counts: RowCounts


class PrecisionSum(NamedTuple):
    """The sum, over the positive rows, of the precision with the row's score as the threshold."""

    total: int
    """In units of ``2**-PRECISION_BITS``. Each precision is the float64 ``tp / (tp + fp)``, rounded
    down to that unit, and they are added as integers, so their order changes no bit."""
    row_counts: RowCounts


class WeightedPrecision(NamedTuple):
    """The weight of each class, and the weighted mean of the positives' precisions."""

    total_pos: float
    total_neg: float
    mean: float
    row_counts: RowCounts


class PlacementSums(NamedTuple):
    """What DeLong's variance needs, as Python integers.

    Here a row's placement is twice the other class's rows with a higher score, plus those tied.
    """

    won: int
    """The sum of the negatives' placements, which is twice the wins plus the ties."""
    pos_squares: int
    neg_squares: int
    """The sum of each class's squared placements."""
    row_counts: RowCounts


class SegmentCounts(NamedTuple):
    """Rows and pairs within each segment, as int64 arrays of length `Rows.n_segments`."""

    n_pos: Array
    n_neg: Array
    wins: Array
    ties: Array
    row_counts: RowCounts


class ColumnCounts(NamedTuple):
    """Each column of a matrix against its own class's rows."""

    counts: SegmentCounts
    precisions: Array
    """float64: the sum, over each column's positives, of the precision at the row's score."""
    lowest: int
    highest: int
    """Keys, of all the cells that are not NaN. With none, the first is the greater."""

    @property
    def row_counts(self) -> RowCounts:
        return self.counts.row_counts


class GroupCounts(NamedTuple):
    """Rows and pairs within each group. One whose rows are all skipped may be left out."""

    ids: Array
    """Distinct and rising, in their own dtype."""
    counts: SegmentCounts


class Table(NamedTuple):
    """The distinct scores, falling, with each class's total at each. No entry is empty."""

    scores: Array
    """In the `decoded` dtype of the rows' scores; zero is +0."""
    pos: Array
    neg: Array
    """int64, or float64 if the weights are."""
    offsets: Array | None = None
    """None for one segment. Otherwise int64: segment ``s`` has entries
    ``offsets[s]:offsets[s + 1]``, which may be none."""
    row_counts: RowCounts = RowCounts()


class FocusedTable(NamedTuple):
    """A tie table with some ranges of scores merged, each into one entry. See `Focus`."""

    table: Table
    """A merged entry's score is only a lower bound of its rows'."""
    net_wins: int
    """The wins less the losses within the merged ranges whose pairs were counted."""


class Placements(NamedTuple):
    """Where each row stands among the other class, in the order of the rows."""

    doubled: Array
    """int64: twice the other class's rows with a lower score, plus those tied; 0 if skipped."""
    classes: Array
    """uint8, as `Backend.classify` gives."""
    row_counts: RowCounts
    positives_total: int | None = None
    """The sum of `doubled` over the positives, if the backend found it on the way."""


class PrecisionInfluences(NamedTuple):
    """How average precision moves with each row's weight, in the order of the rows."""

    values: Array
    """float64: the derivative by the logarithm of the row's weight; 0 if it is skipped."""
    classes: Array
    tp_pull: float
    fp_pull: float
    pull: float
    precision: float
    """Means over the positives, at their own scores: of ``tp``, ``fp`` and 1, each divided by
    ``(tp + fp)**2``; and of the precision."""
    neg_squares: float
    pos_squares: float
    """The sum of each class's squared `values`."""
    row_counts: RowCounts


class Bins(NamedTuple):
    """Equal bins of keys: a key falls in bin ``(key - low) >> shift``, if that is a bin.

    The bins may reach past the highest key of the dtype.
    """

    low: int
    shift: int
    n_bins: int

    @property
    def high(self) -> int:
        """The last key of the last bin."""
        return self.low + (self.n_bins << self.shift) - 1


class Gaps(NamedTuple):
    """Rising keys of a float dtype, with an index for finding a score among them.

    All keys here are signed. Gap ``i`` is the keys between edge ``i - 1`` and edge ``i``. A key's
    cell is ``trunc(value * scale) - first_cell``, with the key first held within `low` and `high`.
    `scale` is a power of two, so the cell is the same on any device.
    """

    edges: Array
    """Two or more, distinct, as signed integers of the dtype's width. The last is the highest."""
    starts: Array
    """int32. The first edge that is not below a key is from ``starts[cell]`` to the next start."""
    low: int
    high: int
    scale: float
    first_cell: int
