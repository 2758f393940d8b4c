"""The benchmarks run, and refuse a wrong answer. Nothing here looks at a time."""

import pytest

from bench import tables
from bench.__main__ import run
from bench.harness import Bench


@pytest.mark.parametrize(
    "suite", ["auc", "sizes", "shapes", "fused", "limits", "cold_start", "torch_auc", "training"]
)
def test_a_suite_runs_and_fills_its_own_block_of_the_page(suite, tmp_path, monkeypatch):
    page = tmp_path / "benchmarks.md"
    page.write_text(f"Before\n<!-- cpu {suite} -->\nOld\n<!-- end -->\nAfter\n")
    monkeypatch.setattr(tables, "PAGE", page)
    bench = run([suite], quick=True)
    tables.write_docs(bench)
    text = page.read_text()
    assert "Old" not in text
    assert text.index("Before") < text.index(bench.figures[0].work) < text.index("After")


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
