"""`AUPRO`."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from gpuauc._api.anomaly import PixelTable
from gpuauc._compute.tiled.pixels import defect_values, pixel_kinds
from gpuauc._dispatch import choose
from gpuauc._inputs.read import read_numbers
from gpuauc._inputs.transfer import Origin
from gpuauc._metrics import regions
from gpuauc._storage.pickling import public
from gpuauc._validation.images import (
    check_defect_values,
    check_ignore_index,
    check_images,
    match_images,
)
from gpuauc._validation.options import check_choice, check_max_fpr
from gpuauc.torch._batch import check_tensor
from gpuauc.torch._eager import eager
from gpuauc.torch._evaluate import Evaluation
from gpuauc.torch._metric import RankingMetric
from gpuauc.torch._stored import decoded, encoded

# Each would drop pixels from a region, or has no meaning for a mask.
_OTHER_METRICS_OPTIONS = ("nan_policy", "pos_label", "thresholds")


@public
class AUPRO(RankingMetric):
    """The exact area under the per-region overlap of anomaly maps, as `gpuauc.aupro` defines it.

    Each rank labels its own masks, and keeps 9 bytes for a pixel beside its score. Ranks exchange
    only the ranges of scores, up to `max_fpr`, in which normal and defect pixels mix.

    Parameters
    ----------
    max_fpr : float
        The curve is interpolated at this FPR, and its area up to there is divided by it.
    connectivity : {8, 4}
        Whether pixels that touch only at a corner are in one region, or not.
    ignore_index : int, optional
        The value, such as 255, that marks void pixels. They count nowhere and join no regions.
    validate_args : bool
        If false, a NaN score on the host is raised by `compute`, as on a GPU, not by `update`.
    **kwargs
        `dataset_size`, `decimals` and `backend`, as for `BinaryAUROC`, and the options of
        `torchmetrics.Metric`.

    Examples
    --------
    >>> import torch
    >>> maps, masks = torch.tensor([[[9.0, 1, 5, 7, 3]]]), torch.tensor([[[1, 0, 0, 1, 1]]])
    >>> AUPRO(max_fpr=0.5)(maps, masks)
    tensor(0.7500, dtype=torch.float64)
    """

    _task = "binary"
    _options = ("max_fpr",)

    def __init__(
        self,
        max_fpr: float = 0.3,
        *,
        connectivity: int = 8,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        if refused := [name for name in _OTHER_METRICS_OPTIONS if name in kwargs]:
            raise ValueError(f"AUPRO takes no {refused[0]}: it ranks the pixels as they are given.")
        check_choice(connectivity, "connectivity", (4, 8))
        super().__init__(1, None, check_ignore_index(ignore_index), validate_args, **kwargs)
        self.max_fpr, self.connectivity = check_max_fpr(max_fpr), int(connectivity)
        # The weights in the state depend on it.
        self.layout = encoded(decoded(self.layout) | {"connectivity": self.connectivity})
        self._defaults["layout"] = self.layout.clone()

    @eager
    def update(self, preds: Tensor, target: Tensor) -> None:  # type: ignore[override]
        """Add a batch of images. Labelling their regions waits for a GPU.

        Parameters
        ----------
        preds : Tensor
            Anomaly maps, of shape ``(N, H, W)`` or ``(N, 1, H, W)``. Batches may differ in size.
        target : Tensor
            Their masks: 0 for a normal pixel, and True or one whole number for a defect, the same
            in every batch.
        """
        self._update(preds, target, None, None)

    def _add(self, preds: Tensor, target: Tensor, weights: Any, indexes: Any) -> None:
        check_tensor(preds, "preds")
        check_tensor(target, "target")
        masks, maps = read_numbers(target, "target"), read_numbers(preds, "preds")
        stack = match_images(check_images(masks), check_images(maps))
        if not maps.size:
            return
        backend = choose(self._backend, 0, masks)  # Labelling needs no compiled kernel.
        home = torch.empty(0, device=self._home(target.device))
        with backend.scope(masks):
            defect, void, _ = pixel_kinds(backend, stack, self.ignore_index)
            if marks := defect_values(backend, stack, defect):
                check_defect_values("target", *marks)
                summary = self._state().summary.with_defect_marks(*marks)
                check_defect_values("target", *summary.defect_marks())
            own = regions.region_weights(backend, defect, self.connectivity)
            restore = Origin.of(home).restore
            own, void = restore(own), None if void is None else restore(void)
        labels = (target.detach() != 0).to(home.device).reshape(stack.shape)
        if void is not None:
            labels &= ~void
        weights = torch.ones_like(labels, dtype=torch.float64).masked_scatter_(labels, own)
        if void is not None and self.ignore_index is not None:
            labels = labels.long().masked_fill_(void, self.ignore_index)
        super()._add(preds.reshape(stack.shape), labels, weights, None)
        if marks:
            state = self._state()
            self._set_state(state.changed(**state.summary.with_defect_marks(*marks)._asdict()))

    @eager
    def table(self) -> PixelTable:
        """The `gpuauc.PixelTable` of all pixels so far, with their AUPRO, AUROC and best F1.

        Its arrays are tensors. Under `torch.distributed` it is a collective, and each rank gets
        the whole table.
        """
        table: PixelTable = self._evaluate(Evaluation.pixel_table, {"metric": "table"})
        return table

    def _result(self, evaluation: Evaluation) -> Tensor:
        return evaluation.tensor(evaluation.pooled(regions.AUPRO(self.max_fpr)))

    def _undefined_result(self) -> Tensor:
        return self._nan()
