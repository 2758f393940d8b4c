"""What a release stored still loads whole, and what is stored today names nothing private."""

import copy
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from matplotlib import pyplot
from sklearn.metrics import average_precision_score, roc_auc_score

import gpuauc
from gpuauc._storage import old_names
from gpuauc.torch import functional
from tests.core.processes import run_script
from tests.released import samples
from tests.torch_adapter.data import family, fed
from tests.torch_adapter.reference import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*(share a bin|same two thresholds)")

PATH = Path(__file__).with_name("472c77f.zip")
with zipfile.ZipFile(PATH) as archive:
    STORED = {name: archive.read(name) for name in archive.namelist()}


def keys(suffix):
    return [name.removesuffix(suffix) for name in STORED if name.endswith(suffix)]


def assert_holds(found, expected):
    """A later release may add to a dict."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_holds(found[name], value)
    elif isinstance(expected, list):
        for item, value in zip(found, expected, strict=True):
            assert_holds(item, value)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-12, nan_ok=True)
    else:
        assert found == expected


def assert_as_released(key, thing):
    found = json.loads(samples.as_json(samples.seen(key, thing)))
    assert_holds(found, json.loads(STORED[f"{key}.json"]))


class NameRecorder(pickle.Unpickler):
    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.names = set()

    def find_class(self, module, name):
        if module.partition(".")[0] == "gpuauc":
            self.names.add(f"{module}:{name}")
        return super().find_class(module, name)


@pytest.mark.parametrize("key", keys(".json"))
def test_a_released_pickle_loads_and_is_stored_again_under_public_names(key):
    thing = pickle.loads(STORED[f"{key}.pickle"])
    recorder = NameRecorder(pickle.dumps(thing))
    for loaded in (recorder.load(), copy.deepcopy(thing), thing):
        assert_as_released(key, loaded)
    assert recorder.names <= samples.public_names().keys()


def test_new_pickles_name_nothing_private():
    recorder = NameRecorder(pickle.dumps([samples.objects(), samples.public_names()]))
    recorder.load()
    assert recorder.names == samples.public_names().keys()


def test_the_later_torch_metrics_and_functions_pickle_by_public_names():
    rows = torch.tensor(samples.MATRIX), torch.tensor(samples.TARGETS["Multilabel"])
    metrics = [fed(metric, [rows]) for metric in family("multilabel", 3).values()]
    functions = {f"{functional.__name__}:{n}": getattr(functional, n) for n in functional.__all__}
    recorder = NameRecorder(pickle.dumps([metrics, gpuauc.torch.RetrievalAUROC(), functions]))
    loaded, _, loaded_functions = recorder.load()
    assert recorder.names <= {*samples.public_names(), *functions}
    assert loaded_functions == functions
    assert_same([metric.compute() for metric in loaded], [metric.compute() for metric in metrics])


def test_functions_and_classes_load_by_their_old_names():
    loaded, current = pickle.loads(STORED["names.pickle"]), samples.public_names()
    assert len(loaded) > 40
    assert [name for name, value in loaded.items() if value is not current[name]] == []


@pytest.mark.parametrize("key", [key for key in keys(".pt") if key != "BinaryCollection"])
def test_a_released_state_dict_loads(key):
    metric = samples.new_metric(key.removesuffix("-empty"))
    metric.load_state_dict(torch.load(io.BytesIO(STORED[f"{key}.pt"]), weights_only=True))
    assert_as_released(key, metric)


@pytest.mark.parametrize("key", keys(".npz"))
def test_a_released_archive_loads(key, tmp_path):
    (tmp_path / "saved").write_bytes(STORED[f"{key}.npz"])
    assert_as_released(key, getattr(gpuauc, key.partition("-")[0]).load(tmp_path / "saved"))


def test_the_stored_values_are_right():
    def loaded(key):
        return pickle.loads(STORED[f"{key}.pickle"])

    rows = samples.LABELS, samples.SCORES
    aucs = [
        loaded("TieTable").auc(),
        loaded("PairCounts").auc,
        loaded("Interval").estimate,
        loaded("Accumulator").compute(),
        loaded("Report").to_dict()["models"]["new"]["auc"],
        loaded("BinaryAUROC").compute().item(),
    ]
    np.testing.assert_allclose(aucs, roc_auc_score(*rows), rtol=1e-12)
    precision = average_precision_score(samples.TARGETS["Multilabel"], samples.MATRIX)
    assert loaded("MultilabelAveragePrecision").compute().item() == pytest.approx(precision)
    assert isinstance(loaded("MemoryError"), MemoryError)
    assert type(loaded("UndefinedMetricWarning")) is gpuauc.UndefinedMetricWarning


def test_a_released_report_draws_its_curves():
    figure = pickle.loads(STORED["Report.pickle"]).plot()
    lines = [line.get_xydata() for axes in figure.axes for line in axes.lines]
    pyplot.close(figure)
    areas = [np.trapezoid(line[:, 1], line[:, 0]) for line in lines]
    for scores in (samples.SCORES, samples.RIVAL):
        assert pytest.approx(roc_auc_score(samples.LABELS, scores)) in areas


def test_released_results_have_what_was_added_since():
    report = pickle.loads(STORED["Report.pickle"])
    assert report.to_frame()["model"].tolist() == ["old", "new"]
    assert f"{roc_auc_score(samples.LABELS, samples.RIVAL):.4f}" in report._repr_html_()
    point = pickle.loads(STORED["OperatingPoint.pickle"])
    assert point.interval("specificity").estimate == pytest.approx(1 - point.fpr)


@pytest.mark.parametrize("key", ["Interval", "Report", "BinaryAUROC"])
def test_a_newer_version_is_refused(key):
    thing = pickle.loads(STORED[f"{key}.pickle"])
    with pytest.raises(ValueError, match="newer gpuauc"):
        thing.__setstate__(thing.__getstate__() | {"version": 99})


def test_every_old_name_loads_in_a_new_process_with_no_import_hook():
    names = [(module, name) for module, (_, own) in old_names._EXPORTED.items() for name in own]
    names += [(module, name) for module, own in old_names._PRIVATE.items() for name in own]
    script = (
        "import pickle, sys\n"
        f"found = [pickle.loads(f'c{{m}}\\n{{n}}\\n.'.encode()) for m, n in {names[::-1]}]\n"
        "hooks = [f for f in sys.meta_path if type(f).__module__.startswith('gpuauc')]\n"
        "print(sum(map(callable, found)), hooks)"
    )
    assert run_script(script) == f"{len(names)} []"
