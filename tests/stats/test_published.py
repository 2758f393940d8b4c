"""Results of R's pROC 1.18.0: `var`, `ci.auc` and `roc.test`, by DeLong, with direction="<"."""

import functools

import numpy as np
import pytest

import gpuauc

# scikit-learn's copy of Wolberg, Street and Mangasarian's Wisconsin data. Malignant is positive.
MARKERS = {
    "mean radius": (
        0.9375165160403784,
        0.00010935420358232298,
        0.9170206708533338,
        0.9580123612274228,
    ),
    "mean texture": (
        0.7758244807356905,
        0.0003894431132982798,
        0.7371459378115024,
        0.8145030236598785,
    ),
    "worst concavity": (
        0.921363828550288,
        0.00013832354751749416,
        0.8983124899401166,
        0.9444151671604594,
    ),
}
PAIRS = {
    ("mean radius", "mean texture"): (
        0.1616920353046879,
        7.308787404733402,
        2.6956386253426865e-13,
        0.11833182406377454,
        0.20505224654560125,
    ),
    ("mean radius", "worst concavity"): (
        0.016152687490090467,
        1.0472786170914261,
        0.29497109517965614,
        -0.014076790336958613,
        0.046382165317139325,
    ),
    ("mean texture", "worst concavity"): (
        -0.14553934781459743,
        -6.345422789326421,
        2.2181542446976046e-10,
        -0.19049330746719612,
        -0.10058538816199898,
    ),
}


def close(expected):
    return pytest.approx(expected, rel=1e-9, abs=0)


@functools.cache
def breast_cancer():
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer()
    return data.target == 0, dict(zip(data.feature_names, data.data.T.copy(), strict=True))


@pytest.mark.parametrize("marker", MARKERS)
def test_interval(place, marker):
    malignant, columns = breast_cancer()
    found = gpuauc.auc_interval(place(malignant), place(columns[marker]), method="delong")
    assert (found.estimate, found.standard_error**2, found.low, found.high) == close(
        MARKERS[marker]
    )


@pytest.mark.parametrize(("a", "b"), PAIRS)
def test_paired(place, a, b):
    malignant, columns = breast_cancer()
    found = gpuauc.compare_auc(
        place(malignant), place(columns[a]), place(columns[b]), method="delong"
    )
    results = found.difference, found.statistic, found.pvalue, found.low, found.high
    assert results == close(PAIRS[a, b])


def test_unpaired(place):
    malignant, columns = breast_cancer()
    (y_a, y_b), (a, b) = (
        map(place, np.split(x, [285])) for x in (malignant, columns["mean texture"])
    )
    found = gpuauc.compare_auc(y_a, a, b, y_true_b=y_b, method="delong")
    expected = 0.032259191093633954, 0.8349999348449788, 0.40407310841046185
    assert (found.difference, found.statistic, found.pvalue) == close(expected)

    from scipy import stats

    ends = stats.t.interval(0.95, 561.1307969430069, expected[0], expected[0] / expected[1])
    assert (found.low, found.high) == close(ends)


def test_hanley_and_mcneil_ratings(place):
    """The table in Hanley and McNeil (1982), Radiology 143:29."""
    normal, abnormal = [33, 6, 6, 11, 2], [3, 2, 2, 11, 33]
    ratings = np.repeat([1, 2, 3, 4, 5] * 2, normal + abnormal)
    labels = np.repeat([0, 1], [sum(normal), sum(abnormal)])
    found = gpuauc.tie_table(place(labels), place(ratings)).auc_interval(method="delong")
    expected = 0.8931710615280595, 0.0009439892702629845, 0.8329523276581718, 0.9533897953979471
    assert (found.estimate, found.standard_error**2, found.low, found.high) == close(expected)
