"""The code in the README, the docs and the docstrings runs."""

import ast
import doctest
import importlib
import inspect
import re

import pytest

import gpuauc
from gpuauc._settings import config
from tests.core.processes import ROOT, run_script

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
PUBLIC = {name: getattr(gpuauc, name) for name in gpuauc.__all__}
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "gpuauc").rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]


def code_of(page):
    """A page's Python blocks, except those after a ``<!-- not run: reason -->`` line."""
    text = page.read_text(encoding="utf-8")
    blocks = re.findall(r"(<!-- not run: .+ -->\n+)?```python\n((?s:.*?))```", text)
    return [code for excused, code in blocks if not excused]


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda p: p.name)
def test_code_in_the_docs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(config, "_defaults", config.Config())
    names = {"__name__": "__main__"}
    for code in code_of(page):
        exec(compile(code, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / name if name else page
        assert linked.exists()
        if anchor:
            titles = re.findall(r"^#+ (.+)", linked.read_text(encoding="utf-8"), flags=re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_examples_in_docstrings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(name)
    # doctest's own search skips what is named after another module, as public objects are.
    runner, parser = doctest.DocTestRunner(), doctest.DocTestParser()
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            text = ast.get_docstring(node) or ""
            runner.run(parser.get_doctest(text, PUBLIC | vars(module), name, None, 0))
    failed, tried = runner.summarize(verbose=False)
    assert (failed, tried > 0) == (0, True)


def test_the_changelog_starts_with_this_version():
    text = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    assert re.findall(r"^## (.+)", text, flags=re.M)[0] == gpuauc.__version__


def test_the_demo():
    script = "import runpy; runpy.run_path('examples/demo.py')['main'](generated_rows=10**5)"
    printed = run_script(script)
    assert "1,613,706 pairs" in printed
    assert len(re.findall(r"AUC 0\.\d+ +on num", printed)) == 2
