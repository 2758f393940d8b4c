"""A `Verification` and a `PixelTable`, as release f931d06 pickled them.

``f931d06-tiled.zip`` was written from the root of that release's tree, with the pickles of
`objects`, and is never written again.
"""

import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import gpuauc
from tests.tiled import oracles

ROW = np.arange(24)
IDS = ROW % 6
EMBEDDINGS = np.stack([IDS * 5 + ROW * 7 % 11, IDS * IDS + ROW * 3 % 13, ROW % 5], axis=1)
PIXEL = np.arange(96).reshape(2, 6, 8)
MASKS = PIXEL * PIXEL % 11 < 3
MAPS = (PIXEL * 37 % 23 + 9 * MASKS).astype(np.float32)


def objects():
    return {
        "Verification": gpuauc.verification(EMBEDDINGS, IDS, similarity="euclidean"),
        "PixelTable": gpuauc.pixel_table(MASKS, MAPS),
    }


def loaded(name):
    """As it was stored, and after it is stored again."""
    with zipfile.ZipFile(Path(__file__).with_name("f931d06-tiled.zip")) as archive:
        thing = pickle.loads(archive.read(f"{name}.pickle"))
    assert type(thing) is getattr(gpuauc, name)
    return thing, pickle.loads(pickle.dumps(thing))


def test_a_released_verification():
    y, s = oracles.all_pairs(EMBEDDINGS, IDS, "euclidean")
    for found in loaded("Verification"):
        assert (found.n_genuine, found.n_impostor) == (y.sum(), (~y).sum())
        assert found.auc() == pytest.approx(roc_auc_score(y, s))
        assert found.average_precision() == pytest.approx(average_precision_score(y, s))
        assert found.min_dcf(p_target=0.3) == pytest.approx(oracles.min_dcf(y, s, 0.3))
        point = found.operating_point(equal_error=True)
        assert (point.threshold, point.tp, point.fp) == oracles.equal_error(y, s)
        fpr, tpr, _ = found.roc_curve()
        assert np.trapezoid(tpr, fpr) == pytest.approx(found.auc())


def test_a_released_pixel_table():
    for table in loaded("PixelTable"):
        assert table.aupro() == pytest.approx(oracles.aupro(MASKS, MAPS))
        assert table.auc() == pytest.approx(roc_auc_score(MASKS.ravel(), MAPS.ravel()))
        expected = np.array(oracles.pro_curve(MASKS, MAPS), float)
        np.testing.assert_allclose(table.pro_curve(), expected, atol=1e-14)
        both = table.merged(gpuauc.pixel_table(MASKS, -MAPS))
        assert both.aupro() == pytest.approx(oracles.aupro([*MASKS, *MASKS], [*MAPS, *-MAPS]))


@pytest.mark.parametrize("name", ["Verification", "PixelTable"])
def test_a_newer_version_is_refused(name):
    thing = objects()[name]
    with pytest.raises(ValueError, match="newer gpuauc"):
        thing.__setstate__(thing.__getstate__() | {"version": 99})
