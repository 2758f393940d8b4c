"""Which digit is this? 500 real handwritten ones, each searched for in a gallery of others.

The gallery has no 8 or 9, so those queries should get no answer.

python examples/search_digits.py
"""

from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import gpuauc


def main():
    pixels, digits = load_digits(return_X_y=True)
    learned = LinearDiscriminantAnalysis().fit(pixels[:800], digits[:800])
    queries, gallery = slice(800, 1300), [i for i in range(1300, len(digits)) if digits[i] < 8]
    for name, x in (("raw pixels", pixels), ("learned", learned.transform(pixels))):
        found = gpuauc.retrieval(
            x[queries], digits[queries], against=x[gallery], against_ids=digits[gallery]
        )
        print(f"{name}: {found.n_queries} queries, of which {found.n_skipped} have no match")
        print(f"  rank-1 {found.recall_at(1):.2%}, rank-5 {found.recall_at(5):.2%}")
        print(f"  mAP {found.mean_average_precision():.4f}, MAP@R {found.map_at_r():.4f}")
        print(f"  TPIR {found.identification_rate(max_fpir=0.05):.2%} at an FPIR of 5%")


if __name__ == "__main__":
    main()
