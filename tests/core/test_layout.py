"""Imports point downward, the public names are as documented, and the wheel is whole."""

import ast
import inspect
import re
import shutil
import subprocess
import sys
import zipfile
from collections import Counter

import pytest

import gpuauc.dask
import gpuauc.torch
from tests.core.processes import ROOT

PACKAGE = ROOT / "gpuauc"
LAYERS = [  # From the top. A layer may import those after it, but none beside it.
    {"__main__"},
    {"_cli"},
    {"__init__"},
    {"_report", "_warmup"},
    {"torch", "dask"},
    {"_streaming"},
    {"_api"},
    {"_compute"},
    {"_stats"},
    {"_metrics"},
    {"_validation"},
    {"_dispatch"},
    {"_backends"},
    {"_inputs"},
    {"_process", "_version"},
    {"_settings", "_storage"},
]
TASKS = ("Binary", "Multiclass", "Multilabel")
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imports():
    """The importing module's parts and the imported one's, below ``gpuauc``."""
    for path in PACKAGE.rglob("*.py"):
        importer = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            names = []
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                names = [f"{node.module}.{alias.name}" for alias in node.names]
            for top, *imported in (name.split(".") for name in names):
                if top == "gpuauc":
                    yield importer, imported if imported and imported[0] in DEPTH else ["__init__"]


def test_imports_point_downward():
    edges = {(importer[0], imported[0]) for importer, imported in imports()}
    assert ("_api", "_validation") in edges
    assert [(a, b) for a, b in edges if a != b and DEPTH[a] >= DEPTH[b]] == []


def test_no_import_relies_on_an_old_name():
    """The modules that old pickles name can always be imported, even once they are gone."""
    for importer, imported in imports():
        module = PACKAGE.joinpath(*imported[:-1] or imported)
        assert module.with_suffix(".py").exists() or (module / "__init__.py").exists(), importer


def test_no_two_classes_share_a_name():
    """Except for a torchmetrics class and the metric that it computes."""
    paths = [path for path in PACKAGE.rglob("*.py") if path.parent != PACKAGE / "torch"]
    texts = (path.read_text(encoding="utf-8") for path in paths)
    names = Counter(name for text in texts for name in re.findall(r"^class ([A-Z]\w+)", text, re.M))
    assert [name for name, count in names.items() if count > 1] == []


def test_nothing_reaches_into_a_backend():
    """Except for NumPy's, which is always there and serves small tables on the host."""
    folders = {path.parent.name for path in PACKAGE.glob("_backends/*/__init__.py")}
    folders -= {"numpy", "defaults"}
    assert "cupy" in folders
    for importer, imported in imports():
        if imported[0] == "_backends" and folders.intersection(imported[1:2]):
            assert list(importer[:2]) == imported[:2]


def test_only_four_modules_are_public():
    paths = [path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py")]
    public = {
        path.parent.name if path.stem == "__init__" else str(path)
        for path in paths
        if not any(part.startswith("_") and part != "__init__.py" for part in path.parts)
    }
    assert public == {"", "torch", "torch/functional.py", "dask"}


@pytest.mark.parametrize("module", [gpuauc, gpuauc.torch, gpuauc.dask], ids=lambda m: m.__name__)
def test_every_public_name_is_documented(module):
    reference = set(re.findall(r"\w+", (ROOT / "docs" / "api.md").read_text(encoding="utf-8")))
    reference |= {task + name for task in TASKS for name in reference}
    assert set(module.__all__) - reference == set()
    assert [name for name in module.__all__ if not getattr(module, name).__doc__] == []


def test_the_lazy_names_are_listed():
    assert set(gpuauc.__all__) <= set(dir(gpuauc))
    assert not hasattr(gpuauc, "roc_auc")


def with_parameters():
    """The public functions, classes and methods whose docstrings list parameters."""
    for module in (gpuauc, gpuauc.dask):
        for name in module.__all__:
            named = getattr(module, name)
            methods = vars(named).items() if inspect.isclass(named) else ()
            for each in (named, *(method for key, method in methods if key[0] != "_")):
                if callable(each) and "Parameters\n" in (each.__doc__ or ""):
                    yield pytest.param(each, id=f"{module.__name__}.{each.__qualname__}")


@pytest.mark.parametrize("named", list(with_parameters()))
def test_help_describes_each_parameter_in_full(named):
    section = inspect.getdoc(named).split("Parameters\n----------\n")[1].split("\n\n")[0]
    entries = re.findall(r"^(\S.*?) : ", section, re.MULTILINE)
    assert sorted(", ".join(entries).split(", ")) == sorted(
        inspect.signature(named).parameters.keys() - {"self"}
    )
    assert "As in `" not in section


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "gpuauc", ignore=shutil.ignore_patterns("__pycache__"))
    files = {str(p.relative_to(tmp_path)) for p in tmp_path.rglob("*") if p.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run(build, cwd=tmp_path, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("dist/*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if "dist-info" not in name} == files
