"""Compile and check the kernels ahead of their first use."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from gpuauc._api.curves import roc_curve
from gpuauc._api.grouped import grouped_auc
from gpuauc._api.scores import average_precision_score, roc_auc_score
from gpuauc._api.thresholds import operating_point, partial_auc
from gpuauc._api.uncertainty import auc_interval, compare_auc
from gpuauc._backends import probe
from gpuauc._backends.contract import Backend, Route
from gpuauc._backends.records import Rows
from gpuauc._dispatch import available_backends, choose, selfcheck
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import BOOL, FLOAT32, FLOAT64
from gpuauc._settings.config import check_backend_name, config_context
from gpuauc._streaming.binned import BinnedAccumulator

# Backends have other kernels for many rows than for few.
_FEW = 4000
_SIZES = (_FEW, 30_000, 2**19 + 2**16)
# And a GPU has others again for very many float32 scores.
_MOST_ROWS = 2**23
_OF_MOST_ROWS = (
    *("the AUC", "the weighted AUC", "the average precision", "the weighted average precision"),
    *("the partial AUC", "the interval"),
)
_SCORE_TYPES = ("float32", "float64", "float16")
_LABEL_TYPES = ("int64", "bool", "int32", "float32", "float64")


def warmup(*, backends: Iterable[str] | str | None = None) -> None:
    """Compile the kernels of every metric, and check their results against NumPy's.

    They are kept on disk, so call this while an image is built. In the calling process, ``"auto"``
    then takes compiled code at once.

    Parameters
    ----------
    backends : str or list of str, optional
        By default, all of `available_backends`. A GPU backend takes its current device.

    Raises
    ------
    RuntimeError
        If a backend cannot run, or gives a wrong result.

    Examples
    --------
    >>> warmup(backends=["numpy"])
    """
    names = [backends] if isinstance(backends, str) else backends
    names = available_backends() if names is None else list(names)
    for name in names:
        check_backend_name(name, "Each of backends")
        if name == "auto":
            raise ValueError('"auto" is no backend; leave backends out to warm up all of them.')
    for name in names:
        choose(name, 0)
    # The others have no kernels of ours.
    compiling = [name for name in names if name not in ("numpy", "torch")]
    if not compiling:
        return
    with config_context(progress=False, memory_limit=None):
        for what, call in _calls():
            expected = call(backend="numpy")
            for name in compiling:
                if not _agree(call(backend=name), expected):
                    raise RuntimeError(f"Backend {name!r} disagrees with NumPy on {what}.")
    for backend in map(probe, compiling):
        assert isinstance(backend, Backend)
        _check_the_rest(backend)


def _check_the_rest(backend: Backend) -> None:
    """The kernels that no call above reaches, on the inputs of the check on first use."""
    labels, *scores = (Column(np.empty(0, each.storage), each) for each in (BOOL, FLOAT32, FLOAT64))
    with backend.scope(labels):
        # Those of embeddings and pixels, whose calls would need the library's other parts too.
        for column in scores:
            selfcheck.check("count_in_gaps", Route("", backend), (column,))
            if backend.short_cuts.count_by_row.takes(column.dtype):
                selfcheck.check("count_by_row", Route("", backend), (column,))
        for total in (np.int64, np.float64):
            selfcheck.check("scatter_add", Route("", backend), (np.empty(0, total),))
        # Those for odd scores, or for billions of them.
        for route in backend.routes.values():
            selfcheck.check("precision_sum", route(), (Rows(labels, scores[0]),))


def _agree(found: Any, expected: Any) -> bool:
    same_shape = np.shape(found) == np.shape(expected)
    return same_shape and np.allclose(found, expected, rtol=1e-11, atol=0)


def _calls() -> Iterator[tuple[str, Callable[..., Any]]]:
    rng = np.random.default_rng(0)
    for size in _SIZES:
        truth = rng.random(size) < 0.3
        logits, weights = rng.normal(size=size) + truth, rng.random(size)
        for score_type in _SCORE_TYPES:
            scores, labels = logits.astype(score_type), truth.astype(_LABEL_TYPES[0])
            for name, metric in _metrics(weights).items():
                yield f"{name} of {score_type} scores", partial(metric, labels, scores)
            for label_type in _LABEL_TYPES[1:]:
                call = partial(roc_auc_score, truth.astype(label_type), scores)
                yield f"the AUC of {score_type} scores and {label_type} labels", call
            call = partial(roc_auc_score, labels[:_FEW], scores[:_FEW], method="pairwise")
            yield f"the pairwise AUC of {score_type} scores", call
            matrix, classes = scores[:_FEW].reshape(-1, 20), np.arange(_FEW // 20) % 20
            call = partial(average_precision_score, classes, matrix)
            yield f"one-vs-rest of {score_type} scores", call
            cells = (each[:_FEW].reshape(-1, 4) for each in (truth, scores))
            call = partial(average_precision_score, *cells)
            yield f"the labels of {score_type} scores", call
            yield (
                f"the AUC of tied {score_type} scores",
                partial(roc_auc_score, labels, scores // 1),
            )
            for kind, ids in _ids(_FEW).items():
                call = partial(_by_group, labels[:_FEW], scores[:_FEW], ids)
                yield f"the AUC of {score_type} scores by {kind}", call
    labels, scores = np.resize(truth, _MOST_ROWS), rng.standard_normal(_MOST_ROWS, np.float32)
    metrics = _metrics(rng.random(_MOST_ROWS))
    for name in _OF_MOST_ROWS:
        yield f"{name} of {_MOST_ROWS:,} float32 scores", partial(metrics[name], labels, scores)


def _metrics(weights: Any) -> dict[str, Callable[..., Any]]:
    groups = np.arange(weights.size) % 10
    return {
        "the AUC": roc_auc_score,
        "the weighted AUC": partial(roc_auc_score, sample_weight=weights),
        "the float32-weighted AUC": partial(roc_auc_score, sample_weight=weights.astype("f4")),
        "the average precision": average_precision_score,
        "the weighted average precision": partial(average_precision_score, sample_weight=weights),
        "the partial AUC": partial(partial_auc, fpr=(0, 0.1)),
        "the ROC curve": lambda *rows, backend: roc_curve(*rows, backend=backend)[1],
        "a threshold": lambda *rows, backend: (
            operating_point(*rows, max_fpr=0.01, backend=backend).tpr
        ),
        "the interval": lambda *rows, backend: auc_interval(*rows, backend=backend).low,
        "the paired test": lambda labels, scores, backend: (
            compare_auc(labels, scores, -scores, backend=backend).standard_error
        ),
        "a stream": _streamed,
        "the AUC within a memory limit": _by_key_range,
        "the weighted AUC by group": lambda labels, scores, backend: (
            grouped_auc(labels, scores, groups, sample_weight=weights, backend=backend).auc
        ),
        "the AUC by group": partial(_by_group, ids=groups),
    }


def _ids(n_rows: int) -> dict[str, Any]:
    groups = np.arange(n_rows, dtype=np.int64) % 10
    wide = {"ids in order": np.sort(groups), "other ids": groups, "far ids": groups << 20}
    return wide | {f"int32 {kind}": ids.astype(np.int32) for kind, ids in wide.items()}


def _by_group(labels: Any, scores: Any, ids: Any, *, backend: str) -> Any:
    return grouped_auc(labels, scores, ids, backend=backend).auc


def _streamed(labels: Any, scores: Any, *, backend: str) -> float:
    accumulator = BinnedAccumulator(backend=backend)
    accumulator.update(labels, scores)
    return accumulator.compute()


def _by_key_range(labels: Any, scores: Any, *, backend: str) -> Any:
    with config_context(memory_limit=4 * scores.size):
        return roc_auc_score(labels, scores, backend=backend)
