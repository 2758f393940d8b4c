"""scikit-learn's installed ``test_ranking.py``, run with our functions in place of its own.

Its tests that call any of them are collected here. The wording of messages is not compared, and
our warning class stands for its.
"""

import importlib.util
import inspect
import re
from pathlib import Path
from unittest import mock

import pytest
import sklearn.metrics

import gpuauc

SWAPPED = {
    name: getattr(gpuauc, name)
    for name in (
        "auc",
        "average_precision_score",
        "confusion_matrix_at_thresholds",
        "det_curve",
        "precision_recall_curve",
        "roc_auc_score",
        "roc_curve",
    )
}

DIFFERENCES = {
    "test_confusion_matrix_at_thresholds_implicit_bytes_pos_label": (
        ValueError,
        "bytes are labels like any text, so the error asks for pos_label and is no TypeError",
    ),
    "test_confusion_matrix_at_thresholds_positional_args_deprecation": (
        pytest.fail.Exception,
        "pos_label is keyword-only already, as scikit-learn's will be in 1.11",
    ),
}

pytestmark = pytest.mark.filterwarnings("ignore::gpuauc.UndefinedMetricWarning")


class _AnyWording:
    """pytest, but ignoring ``match=``."""

    def __getattr__(self, name):
        return getattr(pytest, name)

    def raises(self, error, match=None):
        return pytest.raises(error)

    def warns(self, category, match=None):
        return pytest.warns(category)


def _load():
    path = Path(sklearn.metrics.__file__).parent / "tests" / "test_ranking.py"
    spec = importlib.util.spec_from_file_location("scikit_learn_test_ranking", path)
    module = importlib.util.module_from_spec(spec)
    # They are swapped before it is run, since its parameter lists hold the functions themselves.
    with mock.patch.multiple(sklearn.metrics, **SWAPPED):
        spec.loader.exec_module(module)
    module.UndefinedMetricWarning = gpuauc.UndefinedMetricWarning
    module.pytest = _AnyWording()
    return module


def _tests_of_our_functions(module):
    ours = re.compile(rf"\b({'|'.join([*SWAPPED, 'CURVE_FUNCS'])})\b")
    tests = {name: test for name, test in vars(module).items() if name.startswith("test_")}
    tests = {name: test for name, test in tests.items() if ours.search(inspect.getsource(test))}
    for name, (error, reason) in DIFFERENCES.items():
        tests[name] = pytest.mark.xfail(raises=error, reason=reason, strict=True)(tests[name])
    return tests


_SUITE = _load()
_COLLECTED = _tests_of_our_functions(_SUITE)
globals().update(_COLLECTED)


@pytest.fixture
def global_random_seed():
    return 42


@pytest.fixture(autouse=True)
def _on_each_backend(backend):
    with gpuauc.config_context(backend=backend):
        yield


def test_the_suite_calls_our_functions_and_the_oracles_elsewhere_do_not():
    assert len(_COLLECTED) >= 40
    assert {function.__module__ for function in _SUITE.CURVE_FUNCS} == {"gpuauc"}
    for name, function in SWAPPED.items():
        assert getattr(_SUITE, name) is function
        assert getattr(sklearn.metrics, name) is not function
