"""The descriptions of parameters that several public functions share, each written once."""

from __future__ import annotations

import re
import textwrap
from typing import TypeVar

Named = TypeVar("Named")

_SHARED = """\
y_true : array_like
    A label for each row, of two classes.
y_score : array_like
    A real score for each label, ranked as given. Maps of three or more dimensions are pooled.
sample_weight : array_like, optional
    A finite weight of at least 0 for each row, summed in float64. Zero drops the row.
pos_label : number or str, optional
    The positive label. Labels that are bool, {0, 1} or {-1, 1} need none.
nan_policy : {"raise", "omit"}
    Whether a NaN, null or masked label or score is an error, or drops its row: in a label matrix,
    only its cell.
decimals : int, optional
    Round the scores first, as `numpy.round` does in float64.
ignore_index : number or str, optional
    Rows with this label are left out.
backend : str, optional
    One of `gpuauc.available_backends`, or ``"auto"``. By default, as `gpuauc.set_config` says.
curve.y_score : array_like
    A real score for each row, ranked as given.
curve.pos_label : number or str, optional
    The positive label, against all others. Labels that are bool, {0, 1} or {-1, 1} need none.
matrix.y_score : array_like
    Real scores: one for each row, or a column for each class or label. A data frame's columns are
    matched by name, if they are named so. More dimensions are pooled by ``average="micro"``.
matrix.sample_weight : array_like, optional
    A finite weight of at least 0 for each row, or for each cell of a label matrix. Zero drops it.
pooled.average : {"micro"}, optional
    Pool the cells of a matrix, such as one mask. Without it, labels in several columns are refused.
average : {"macro", "weighted", "micro", "samples"} or None
    How columns are combined: their mean, their mean weighted by positives, the value of all
    cells pooled, or the mean of each row's value across its labels. None gives every column's.
labels : array_like, optional
    The class of each column, rising. Needed if a class is absent from `y_true`, unless a data
    frame names it.
skip_undefined : bool
    Leave the classes with no positives or no negatives out of an average.
fpr : (low, high), optional
    Integrate TPR over this range of FPR.
tpr : (low, high), optional
    Or integrate specificity, 1 - FPR, over this range of TPR.
standardize : bool
    Rescale so that chance gives 0.5 and a perfect model 1 (McClish, 1989). A curve below the
    diagonal gives less than 0.5, and can give less than 0.
max_fpr : float, optional
    The highest TPR with at most this FPR, at the lowest FPR that gives it.
min_tpr : float, optional
    The lowest FPR with at least this TPR, at the highest TPR that it allows.
min_precision : float, optional
    The highest TPR with at least this precision, at the lowest FPR that gives it.
costs : (per false positive, per false negative), optional
    The lowest total cost.
maximize : {"youden", "f1"}, optional
    The highest TPR - FPR, or the highest F1. Here and for `costs`, the highest of equally good
    thresholds wins.
threshold : float, optional
    This very threshold, which is first rounded to the type of float scores, as NumPy's ``>=`` does.
equal_error : bool
    The threshold at which FPR is nearest to 1 - TPR; of two equally near, the higher.
p_target : float
    The prior probability of a positive, within (0, 1).
c_miss, c_fa : float
    The cost of a false negative, and of a false positive.
similarity : {"cosine", "dot", "euclidean"}
    The last is the negated distance, so that its thresholds are negative.
shared_rows : {"auto", "same", "distinct"}
    What a row is that both sets have, with one id: the same sample, or two. "auto" takes it for
    the same, unless the embeddings are codes, such as whole numbers. Equal codes are distinct
    if chance explains them, and are otherwise refused.
masks : array_like
    Images of shape ``(N, H, W)`` or ``(N, 1, H, W)``, or a list of images or batches of any sizes.
    A normal pixel is 0, and a defect is True or one whole number, such as 1 or 255.
pro.ignore_index : int, optional
    The value, such as 255, that marks void pixels. They count nowhere and join no regions.
anomaly_maps : array_like
    A real score for each pixel of `masks`, higher for a defect.
pro.max_fpr : float
    The curve is interpolated at this FPR, and its area up to there is divided by it.
connectivity : {8, 4}
    Whether pixels that touch only at a corner are in one region, or not.
roc.drop_intermediate : bool
    Leave out the points between two equal steps, which change neither the line nor its area.
drop_intermediate : bool
    Leave out the points whose recall is that of both their neighbours.
confidence_level : float
    The share of such intervals that should hold the true value, within (0, 1).
n_resamples : int
    How many times a bootstrap resamples the rows: from 2 to 10,000,000.
rng : int or numpy.random.Generator, optional
    The bootstrap's randomness. A seed gives the same resamples on every backend.
clusters : array_like, optional
    Which rows belong together, such as a user's or a patient's: an id for each label, or for each
    item of the labels' first axis. Only the clusters are then taken to be independent (Obuchowski,
    1997). They are not subgroups: the metric is still that of all rows.
weight_type : {"frequency", "sampling"}, optional
    What `sample_weight` means, which an interval or a test must know. A frequency is a whole number
    of identical rows, and gives what repeating them would. A sampling weight makes one observation
    count for more or less, as in a survey or after downsampling: the variance is then the
    linearised one, which the weights' scale does not change.
study.y_true : array_like
    A label for each row; a 0/1 matrix with a column for each label; a stack of masks; or a class
    for each row, which is set against the rest in its own column of scores.
study.metric : str
    ``"auc"``, ``"average_precision"``, ``"partial_auc"``, ``"tpr"``, ``"eer"``, ``"grouped_auc"``,
    ``"log_loss"`` or ``"brier_score"``. With a class for each row, these two are scikit-learn's
    multiclass losses, and the others set each class against the rest.
study.max_fpr : float, optional
    Needed by ``"partial_auc"``, the standardised area that `roc_auc_score` gives for it; and by
    ``"tpr"``, the highest within it, as `operating_point` gives.
study.groups : array_like, optional
    Needed by ``"grouped_auc"``: the ids that `grouped_auc` takes. Only the groups are taken to be
    independent, or `clusters` that hold whole groups.
study.weighting : {"size", "uniform", "positives", "pairs"}
    A group's weight in the mean, as in `grouped_auc`.
study.average : {"macro", "weighted", "micro"}
    For several columns: their mean, their mean weighted by positives, or all cells pooled, as a
    stack of masks always is. A row's cells are not taken to be independent. Weights may be for each
    row or each cell, and ``nan_policy="omit"`` drops only a label matrix's cell.
study.normalization : {"softmax", "none"}, optional
    For multiclass scores: take the softmax of logits, or each column as given. Scores outside
    [0, 1] could mean either, so they need it.
study.rng : int or numpy.random.Generator, optional
    Changes nothing: no metric here draws random numbers.
library : {"pandas", "polars"}
    Whose data frame to give. It must be installed.
bins : int, optional
    How many equal bins divide `range`, which it needs: by default 65,536. A bin takes 16 bytes.
range : (float, float), optional
    Scores below ``low``, and scores from ``high`` on, go to two more bins. With no range, bins
    are 1,024 for each power of two of the score, and of its distance below 1, in 9 MiB.
dask.y_true, y_score : dask.array.Array or dask.dataframe.Series
    One column each, matched by position. Chunks may be NumPy, CuPy or pandas, and their sizes
    unknown or unequal. They are computed at least twice, so persist those that are costly.
dask.sample_weight : dask.array.Array or dask.dataframe.Series, optional
    A finite weight of at least 0 for each row.
dask.backend : str, optional
    The workers' backend. By default each chunk is worked on where it is, CPU or GPU.
"""
# A prefix such as ``curve.`` tells two descriptions of one parameter apart, and is not shown.
_ENTRIES = {
    prefix + name: name + rest
    for prefix, name, rest in re.findall(r"^(\w+\.|)(\w+)(.*\n(?: .*\n)+)", _SHARED, re.MULTILINE)
}
_LIST = re.compile(r"^( *)\{([a-z_., ]+)\}\n", re.MULTILINE)


def shared_parameters(named: Named) -> Named:
    """Replace each line such as ``{pos_label, backend}`` in its docstring with their entries."""

    def entries(line: re.Match[str]) -> str:
        return textwrap.indent("".join(_ENTRIES[name] for name in line[2].split(", ")), line[1])

    named.__doc__ = named.__doc__ and _LIST.sub(entries, named.__doc__)
    return named
