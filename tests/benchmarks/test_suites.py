"""The benchmarks run, and refuse a wrong answer. Nothing here looks at a time."""

import pytest

from bench import tables
from bench.__main__ import run
from bench.harness import Bench, Race, Timing


@pytest.mark.parametrize(
    "suite",
    [
        "auc",
        "sizes",
        "shapes",
        "short_cuts",
        "limits",
        "cold_start",
        "torch_auc",
        "training",
        "validation_sets",
    ],
)
def test_a_suite_runs_and_fills_its_own_block_of_the_page(suite, tmp_path, monkeypatch):
    page = tmp_path / "benchmarks.md"
    page.write_text(f"Before\n<!-- cpu {suite} -->\nOld\n<!-- end -->\nAfter\n")
    monkeypatch.setattr(tables, "PAGE", page)
    bench = run([suite], quick=True)
    tables.write_docs(bench)
    text = page.read_text()
    assert "Old" not in text
    assert text.index("Before") < text.index("| --- |") < text.index("After")


def test_the_page_has_each_figure_once_and_no_target():
    bench = Bench(quick=True, suite="new")
    for work, seconds in (("a, 10,000,000 rows", 0.002), ("b, 10,000,000 rows", 1.5)):
        peers = {"peer": Timing(8 * seconds, 0, 1, agrees=work[0] == "a")}
        bench.races.append(Race("new", work, Timing(seconds, 0.1, 7, 3 * 2**20), peers, None))
        bench.figure(work, "times faster than peer", 8, at_least=99)
    bench.figure(work, "times a copy", 2.5, at_most=2)
    bench.figure("110,000 or 10,000,001 rows", "seconds", 4, at_most=1)
    assert "\n".join(tables.tables_of(bench, "new")).splitlines() == [
        "| Milliseconds (extra MiB): 10⁷ rows | gpuauc | Beside |",
        "| --- | --- | --- |",
        "| a | 2 ±5% (3) | peer: 16 |",
        "| b | 1,500 ±5% (3) | peer: 12,000†; 2.5 times a copy |",
        "| Work | Measured |",
        "| --- | --- |",
        "| 110,000 or 10,000,001 rows | 4 seconds |",
    ]


def test_a_wrong_answer_is_not_timed():
    with pytest.raises(AssertionError, match=r"we give 0\.7, and the reference 0\.8"):
        Bench(quick=True).race("work", lambda: 0.7, {"peer": lambda: 0.8})


def test_work_that_several_suites_show_is_timed_once_but_checked_in_each():
    bench = Bench(quick=True)
    first, other, again = (
        bench.race("work", lambda: 0.7, {}, expected=0.7, same_as=name) for name in "aba"
    )
    assert first.ours is again.ours is not other.ours
    with pytest.raises(AssertionError, match=r"we give 0\.6"):
        bench.race("work", lambda: 0.6, {}, expected=0.7, same_as="a")
