"""The page, the plots, and the thinned curves behind them."""

import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from sklearn import calibration, metrics

import gpuauc
from gpuauc._report import formats, plots
from gpuauc._report.curves import Curve, thin


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def pictures(self):
        """The text within each."""
        encoded = [link.partition(",")[2] for link in self.links if "svg" in link[:20]]
        return ["".join(ElementTree.fromstring(base64.b64decode(e)).itertext()) for e in encoded]


def drawing_of(*arguments, **options):
    return gpuauc.evaluate(*arguments, **options)._contents.drawings["score"]


@pytest.fixture
def rows(rng):
    y = rng.random(200_000) < 0.3
    return y, 1 / (1 + np.exp(-rng.normal(size=y.size) - y))


def test_the_page_is_small_self_contained_and_complete(rows, rng, tmp_path):
    y, p = rows
    report = gpuauc.evaluate(y, {"old": p, "new": p + rng.normal(size=y.size)})
    report.to_html(tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text()
    page = Page(html)
    assert len(html) < 500_000
    assert all(link.startswith("data:") for link in page.links)
    assert not re.search(r"<script|url\(|@import", html)
    assert len(page.pictures()) == 5
    old, new = report.to_dict()["models"].values()
    figures = [old["auc"], old["interval"]["high"], old["ks"], old["brier_score"]]
    figures += [old["partial_auc"]["standardized"], new["comparison"]["difference"]]
    assert all(f"{figure:.4f}" in page.text for figure in figures)
    assert "Lower AUC" in page.text


def test_names_stay_text_in_a_notebook_and_its_plots():
    names = ["<script>alert(1)</script>", r"$\frac{$ & {{ 7*7 }}", "_hidden", "模型\x07"]
    html = gpuauc.evaluate([0, 1, 0, 1], dict.fromkeys(names, (4, 3, 2, 1)))._repr_html_()
    page = Page(html)
    assert not page.tags & {"script", "html", "body"}
    assert "is under 0.5" in page.text
    for name in [*names[:3], "模型\\x07"]:
        assert name in page.text
        assert all(name in picture for picture in page.pictures())


def test_plot_marks_the_operating_point_and_the_base_rate(rows):
    matplotlib.use("agg")
    report = gpuauc.evaluate(rows[0][:500], rows[1][:500], max_fpr=0.1)
    settings = dict(matplotlib.rcParams)
    figure = report.plot()
    figure.canvas.draw()
    pyplot.close(figure)
    assert dict(matplotlib.rcParams) == settings
    roc, log, precision_recall, _, _ = figure.axes
    point = report.to_dict()["models"]["score"]["operating_point"]
    assert [[point["fpr"], point["tpr"]]] in [line.get_xydata().tolist() for line in roc.lines]
    assert len(roc.collections) == 1
    assert log.get_xscale() == "log"
    assert precision_recall.lines[-1].get_ydata()[0] == rows[0][:500].mean()


@pytest.mark.parametrize(
    "scores",
    [
        np.zeros(4),
        np.array([-np.inf, np.inf, np.inf, -np.inf]),
        np.array([-np.inf, 1.5, 0.5, np.inf]),
        np.array([-1.7e308, 1.7e308, 0, 1]),
        np.array([0, 5e-324, 1e-323, 0]),
        np.arange(4) + 2**62,
        np.array([False, True, True, True]),
    ],
    ids=["constant", "infinite", "some infinite", "huge", "subnormal", "large integers", "bool"],
)
def test_awkward_scores_are_drawn_in_full(scores):
    contents = gpuauc.evaluate([0, 1, 0, 1], scores)._contents
    edges, pos, neg, _ = contents.drawings["score"].histogram
    assert (pos.sum(), neg.sum()) == (1, 1)
    assert (np.diff(edges) > 0).all()
    assert b"Positives" in plots.render(plots.plots_of(contents)[-1], contents, "svg")


def test_the_histogram_counts_each_class_and_ignores_an_outlier(rows):
    y, p = rows[0], rows[1].copy()
    p[0] = 1e9
    edges, pos, neg, _ = drawing_of(y, p).histogram
    assert edges[-1] <= 1
    for shares, scores in ((pos, p[y]), (neg, p[~y])):
        counts, _ = np.histogram(scores.clip(edges[0], edges[-1]), edges)
        np.testing.assert_allclose(shares, counts / scores.size)


def test_calibration_matches_scikit_learn(rows):
    observed, predicted = calibration.calibration_curve(*rows, n_bins=10, strategy="quantile")
    # A bin's edge may fall one row apart, of 20,000.
    np.testing.assert_allclose(drawing_of(*rows).calibration, (predicted, observed), atol=2e-4)


def test_thinned_curves_keep_their_areas(rows):
    drawing = drawing_of(*rows)
    assert len(drawing.roc.x) < 2100
    assert metrics.auc(*drawing.roc) == pytest.approx(metrics.roc_auc_score(*rows), abs=1e-4)
    recall, precision = drawing.precision_recall
    area = np.diff(recall, prepend=0) @ precision
    assert area == pytest.approx(metrics.average_precision_score(*rows), abs=2e-3)


def test_thinning_keeps_both_ends_of_a_jump_and_the_lowest_rates():
    rate = np.concatenate([np.linspace(0, 0.3, 50_000), np.linspace(0.6, 1, 50_000)])
    assert {0, 1, 49_999, 50_000, 99_999} <= set(thin([rate], 10))


def test_a_tie_bends_on_a_logarithmic_axis():
    x, y = Curve(np.array([0, 0, 0.5, 0.5, 1]), np.array([0, 0.2, 0.6, 0.8, 1])).through(
        [0.25, 0.5, 0.75]
    )
    assert x.tolist() == [0, 0, 0.25, 0.5, 0.5, 0.75, 1]
    assert y == pytest.approx([0, 0.2, 0.4, 0.6, 0.8, 0.9, 1])


def test_only_the_whole_reads_as_100_percent():
    assert [formats.percent(x) for x in (1, 0.99999, 0.05, 2e-7)] == [
        "100%",
        "99.999%",
        "5%",
        "0.00002%",
    ]
