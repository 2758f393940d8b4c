"""Find defects in real photographs, and see that pixel AUROC overlooks the small ones.

The defects are patches of other places in the photograph, pasted in as CutPaste does (Li et al.,
2021). A detector scores each pixel by how far its colour is from the median of those around it.

python examples/find_defects.py
"""

import numpy as np
from scipy import ndimage
from sklearn.datasets import load_sample_images

import gpuauc

SIDE = 104


def images_with_defects(rng):
    """Squares of scikit-learn's two photographs. Half get one large patch and three small ones."""
    for photograph in load_sample_images().images:
        photograph = photograph[::2, ::2].astype(np.float32)
        for i, (row, column) in enumerate(np.ndindex(2, 3)):
            image = photograph[row * SIDE :, column * SIDE :][:SIDE, :SIDE].copy()
            mask = np.zeros((SIDE, SIDE), bool)
            for size in (24, 3, 3, 3) if i % 2 else ():
                (y, x), (from_y, from_x) = rng.integers(0, SIDE - size, 2), rng.integers(0, 180, 2)
                image[y : y + size, x : x + size] = photograph[from_y:, from_x:][:size, :size]
                mask[y : y + size, x : x + size] = True
            yield image, mask


def anomaly_map(image, reach):
    """Medians by column and then by row, which is far quicker than by square."""
    around = ndimage.median_filter(ndimage.median_filter(image, (reach, 1, 1)), (1, reach, 1))
    return ndimage.gaussian_filter(np.linalg.norm(image - around, axis=2), reach / 12)


def main():
    images, masks = zip(*images_with_defects(np.random.default_rng(0)), strict=True)
    for name, reach in (("near", 9), ("far", 61)):
        table = gpuauc.pixel_table(masks, [anomaly_map(image, reach) for image in images])
        best = table.operating_point(maximize="f1")
        f1 = 2 * best.tp / (2 * best.tp + best.fp + best.fn)
        print(
            f"{name:>4} neighbours: AUPRO {table.aupro():.3f}, pixel AUROC {table.auc():.3f}, "
            f"AP {table.average_precision():.3f}, best F1 {f1:.3f}"
        )


if __name__ == "__main__":
    main()
