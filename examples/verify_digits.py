"""Are two handwritten digits the same? Every pair of 997 real ones, in two embeddings.

python examples/verify_digits.py
"""

from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import gpuauc


def main():
    pixels, digits = load_digits(return_X_y=True)
    learned = LinearDiscriminantAnalysis().fit(pixels[:800], digits[:800])
    pixels, digits = pixels[800:], digits[800:]
    for name, embeddings in (("raw pixels", pixels), ("learned", learned.transform(pixels))):
        found = gpuauc.verification(embeddings, digits)
        threshold = found.operating_point(equal_error=True).threshold
        print(f"{name}: {found.n_genuine:,} genuine and {found.n_impostor:,} impostor pairs")
        print(f"  AUC {found.auc():.4f}, minDCF {found.min_dcf():.4f}")
        print(f"  EER {found.eer():.2%} at a cosine of {threshold:.4f}")
        for far in (1e-2, 1e-4):
            print(f"  TAR {found.operating_point(max_fpr=far).tpr:.2%} at a FAR of {far:g}")


if __name__ == "__main__":
    main()
