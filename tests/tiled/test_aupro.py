"""`aupro`, `pro_curve` and `pixel_table` against the definition, in fractions."""

import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

import gpuauc
from gpuauc._compute.tiled import pixels, tables, tiles
from gpuauc._inputs.transfer import to_numpy
from tests.tiled import oracles
from tests.tiled.conftest import without_the_mock_device

ROUNDING = 1e-14


@pytest.fixture(autouse=True)
def _small_tiles(monkeypatch):
    monkeypatch.setattr(pixels, "_HOST_TILE", 400)
    monkeypatch.setattr(pixels, "_GPU_TILE", 400)


def images(rng, shape=(5, 12, 11), levels=20, share=0.25):
    """Regions touch at corners, and at the edges of consecutive images. One image has none."""
    masks = rng.random(shape) < share
    masks[-1] = False
    masks[0, -1, 0] = masks[1 % len(masks), 0, 0] = True
    maps = rng.integers(0, levels, shape) + masks * rng.integers(0, levels // 2 + 1, shape)
    return masks, maps.astype("f4")


@pytest.mark.parametrize("connectivity", [4, 8])
def test_every_backend_equals_brute_force(target, rng, connectivity):
    masks, maps = images(rng)
    given = target.place(masks), target.place(maps)
    options = {"connectivity": connectivity, "backend": target.name}
    expected = oracles.aupro(masks, maps, 0.3, connectivity)
    assert gpuauc.aupro(*given, **options) == pytest.approx(expected, abs=ROUNDING)
    curve = gpuauc.pro_curve(*given, **options)
    assert type(curve[0]) is type(given[1])
    expected = np.array(oracles.pro_curve(masks, maps, connectivity), float)
    np.testing.assert_allclose(list(map(to_numpy, curve)), expected, rtol=0, atol=ROUNDING)


@without_the_mock_device
def test_many_defect_scores_take_several_passes(target, rng, monkeypatch):
    monkeypatch.setattr(tiles, "_MAX_KEYS", 12)
    masks, maps = images(rng, (3, 12, 11))
    given = target.place(masks.astype("u1") * 255), target.place(maps.astype("i8"))
    expected = pytest.approx(oracles.aupro(masks, maps), abs=ROUNDING)
    assert gpuauc.aupro(*given, backend=target.name) == expected
    assert gpuauc.pixel_table(*given, backend=target.name).aupro() == expected


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([1e-9, 0.05, 0.3, 1]), st.sampled_from([4, 8]))
def test_lists_of_any_sizes_with_ties_and_infinities(seed, max_fpr, connectivity):
    rng = np.random.default_rng(seed)
    batches = [
        images(rng, (3, *rng.integers(1, 9, 2)), rng.choice([1, 3, 40]), rng.choice([0.1, 0.6]))
        for _ in range(rng.integers(1, 4))
    ]
    for _, maps in batches:
        maps.flat[rng.integers(0, maps.size, 2)] = rng.choice([np.inf, -np.inf, -0.0], 2)
    masks, maps = ([image for batch in batches for image in batch[i]] for i in range(2))
    expected = pytest.approx(oracles.aupro(masks, maps, max_fpr, connectivity), abs=ROUNDING)
    assert gpuauc.aupro(masks, maps, max_fpr=max_fpr, connectivity=connectivity) == expected
    table = gpuauc.pixel_table(masks, [maps for _, maps in batches], connectivity=connectivity)
    assert table.aupro(max_fpr=max_fpr) == expected


@pytest.mark.parametrize("is_misleading", [False, True])
def test_a_sample_says_which_scores_can_be_left_uncounted(rng, monkeypatch, is_misleading):
    monkeypatch.setattr(pixels, "_SAMPLE_SIZE", 600)
    masks, maps = images(rng, (6, 15, 20), share=0.1)
    maps.reshape(-1)[::3] += 25 * is_misleading  # The very pixels that are drawn.
    passes, count = [], tables.Positives.with_negatives
    monkeypatch.setattr(
        tables.Positives, "with_negatives", lambda self: passes.append(self.window) or count(self)
    )
    assert gpuauc.aupro(masks, maps, max_fpr=0.4) == pytest.approx(
        oracles.aupro(masks, maps, 0.4), abs=ROUNDING
    )
    assert [window.floor is None for window in passes] == [False] + [True] * is_misleading


def test_perfect_reversed_and_constant_maps(rng):
    masks, _ = images(rng, (4, 40, 40))
    assert gpuauc.aupro(masks, masks + rng.random(masks.shape) / 2) == 1
    assert gpuauc.aupro(masks, ~masks) == pytest.approx(0, abs=ROUNDING)
    assert gpuauc.aupro(masks, np.ones(masks.shape)) == pytest.approx(0.15, abs=ROUNDING)


def test_layouts_and_dtypes(rng):
    import torch

    masks, maps = images(rng)
    expected = pytest.approx(oracles.aupro(masks, maps), abs=ROUNDING)
    tensor = torch.tensor(maps, dtype=torch.bfloat16, requires_grad=True)
    for arguments in [
        (masks[:, None] * 1.0, maps.astype("f2")),
        (torch.tensor(masks).bfloat16(), tensor[:, None]),
        (list(masks[:, None] * 255), np.asfortranarray(maps, ">f8")),
        (masks.tolist(), [maps[:2].astype("u1"), maps[2:, None].astype("i4")]),
    ]:
        assert gpuauc.aupro(*arguments) == expected
    assert np.array_equal(maps, images(np.random.default_rng(20240607))[1])


@without_the_mock_device
def test_one_table_gives_the_pixel_metrics_too(target, rng):
    masks, maps = images(rng)
    halves = [
        gpuauc.pixel_table(target.place(masks[part]), target.place(own), backend=target.name)
        for part, own in [(slice(2), maps[:2]), (slice(2, None), maps[2:].astype("f8"))]
    ]
    stored = pickle.dumps(halves[1])
    assert b"gpuauc._" not in stored
    table, (y, s) = halves[0].merged(pickle.loads(stored)), (masks.ravel(), maps.ravel())
    assert table.aupro() == pytest.approx(oracles.aupro(masks, maps), abs=ROUNDING)
    assert table.auc() == pytest.approx(metrics.roc_auc_score(y, s), abs=ROUNDING)
    assert table.average_precision() == pytest.approx(metrics.average_precision_score(y, s))
    best = table.operating_point(maximize="f1").threshold
    assert metrics.f1_score(y, s >= best) == max(metrics.f1_score(y, s >= t) for t in set(s))


def test_pixels_merged_with_plain_rows_still_give_no_intervals(rng):
    masks, maps = images(rng)
    first, plain = gpuauc.pixel_table(masks[:2], maps[:2]), (masks[2:].ravel(), maps[2:].ravel())
    rest, binned = gpuauc.tie_table(*plain), gpuauc.BinnedAccumulator()
    binned.update(*plain)
    for table in (first.merged(rest), rest.merged(first), binned.table().merged(first)):
        assert table.auc() == pytest.approx(metrics.roc_auc_score(masks.ravel(), maps.ravel()))
        for each in (table, pickle.loads(pickle.dumps(table)), first.merged(table)):
            with pytest.raises(ValueError, match="gives no intervals"):
                each.auc_interval()
            with pytest.raises(ValueError, match="gives no intervals"):
                each.operating_point(max_fpr=0.1).interval("tpr")
            with pytest.raises(ValueError, match="whose rows have no regions"):
                each.aupro()


def with_void(rng, void, dtype):
    """Void pixels would bridge regions, and have the highest scores or none. One image is void."""
    masks, maps = images(rng, (6, 12, 11))
    masks, is_void = masks.astype(dtype), rng.random(masks.shape) < 0.3
    is_void[2] = True
    masks[is_void], maps[is_void] = void, rng.choice([99, np.nan], is_void.sum())
    return masks, maps


@pytest.mark.parametrize(("void", "dtype"), [(255, "u1"), (-100, "i8"), (255, "f4")])
def test_void_pixels_count_nowhere_and_join_no_regions(target, rng, void, dtype):
    if target.name == "cupy" and dtype != "u1":
        pytest.skip("CuPy compiles its own functions again for each dtype")
    masks, maps = with_void(rng, void, dtype)
    given = target.place(masks), target.place(maps)
    options, kept = {"ignore_index": void, "backend": target.name}, masks != void
    expected = pytest.approx(oracles.aupro(masks, maps, void=void), abs=ROUNDING)
    assert gpuauc.aupro(*given, **options) == expected
    curve = list(map(to_numpy, gpuauc.pro_curve(*given, **options)))
    expected = np.array(oracles.pro_curve(masks, maps, void=void), float)
    np.testing.assert_allclose(curve, expected, rtol=0, atol=ROUNDING)
    auc = gpuauc.pixel_table(*given, **options).auc()
    assert auc == pytest.approx(metrics.roc_auc_score(masks[kept], maps[kept]), abs=ROUNDING)


def test_void_pixels_are_never_advised_to_be_defects(rng):
    masks, maps = with_void(rng, 255, "u1")
    with pytest.raises(ValueError, match=r"1 and 255 beside 0.*ignore_index=255\.") as caught:
        gpuauc.aupro(masks, maps)
    assert "> 0" not in str(caught.value)
    with pytest.raises(ValueError, match="1 and 255 beside 0"):  # Not the same bits as -1.
        gpuauc.aupro(masks, maps, ignore_index=-1)
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="no defect pixel"):
        assert np.isnan(gpuauc.aupro(masks[2:3], maps[2:3], ignore_index=255))
    with pytest.raises(ValueError, match="no defect pixel"):
        gpuauc.pro_curve(masks[2:3], maps[2:3], ignore_index=255)
    maps[masks == 0] = np.nan
    with pytest.raises(ValueError, match="anomaly_maps has a NaN"):
        gpuauc.aupro(masks, maps, ignore_index=255)


@pytest.mark.parametrize(("value", "absent"), [(0, "defect"), (1, "normal")])
def test_masks_of_one_class(backend, value, absent):
    masks, maps = np.full((2, 3, 3), value), np.arange(18.0).reshape(2, 3, 3)
    with pytest.warns(gpuauc.UndefinedMetricWarning, match=f"the masks have no {absent} pixel"):
        assert np.isnan(gpuauc.aupro(masks, maps, backend=backend))
    with pytest.raises(ValueError, match=f"the masks have no {absent} pixel"):
        gpuauc.pro_curve(masks, maps, backend=backend)


MASKS = np.stack([np.eye(3)] * 2)


@pytest.mark.parametrize("function", [gpuauc.aupro, gpuauc.pro_curve])
@pytest.mark.parametrize(
    ("masks", "maps", "message"),
    [
        (MASKS, MASKS[:1], "anomaly_maps has 1 images but masks has 2"),
        (MASKS, MASKS[:, :2], r"has shape \(2, 2, 3\) but masks has shape \(2, 3, 3\); resize"),
        (list(MASKS), [MASKS[0], np.eye(2)], r"anomaly_maps\[1\] has shape \(2, 2\)"),
        (MASKS[0], MASKS[0], r"masks has shape \(3, 3\); pass \(N, H, W\)"),
        (MASKS, np.ones((2, 3, 3, 1)), r"anomaly_maps has shape \(2, 3, 3, 1\)"),
        (MASKS[:0], MASKS[:0], "no pixels"),
        ([], [], "no pixels"),
        (MASKS / 2, MASKS, "masks has the value 0.5 beside 0"),
        (2 * MASKS - 1, MASKS, "masks has -1 and 1 beside 0"),
        ([MASKS[0], 255 * MASKS[1]], MASKS, "has 1 and 255 beside 0"),
        ([MASKS[0], np.nan * MASKS[1]], MASKS, r"masks\[1\] has the value nan"),
        (MASKS, np.where(MASKS, np.nan, 1), "anomaly_maps has a NaN"),
        (MASKS, np.where(MASKS, 1, -np.nan), "anomaly_maps has a NaN"),
        (MASKS, np.ma.masked_equal(MASKS, 0), "anomaly_maps has missing values"),
        (MASKS, MASKS.astype(int) + 2**60, r"integers beyond 2\*\*53"),
    ],
)
def test_bad_input_is_named(function, masks, maps, message):
    with pytest.raises(ValueError, match=message):
        function(masks, maps)


def test_bad_options_are_named():
    with pytest.raises(ValueError, match=r"max_fpr must be in \(0, 1\], got 0"):
        gpuauc.aupro(MASKS, MASKS, max_fpr=0)
    with pytest.raises(ValueError, match="connectivity must be one of 4, 8, got 2"):
        gpuauc.aupro(MASKS, MASKS, connectivity=2)
    with pytest.raises(ValueError, match="ignore_index=0 would leave out the normal pixels"):
        gpuauc.aupro(MASKS, MASKS, ignore_index=0)
    with pytest.raises(TypeError, match="ignore_index must be an integer, got '255'"):
        gpuauc.aupro(MASKS, MASKS, ignore_index="255")


def test_the_memory_limit_holds(rng, monkeypatch):
    monkeypatch.undo()  # Tiles of the usual size.
    masks, maps = images(rng, (100, 48, 48), levels=10**6)
    expected, limit = gpuauc.aupro(masks, maps), 2**21
    with gpuauc.config_context(memory_limit=limit, backend="numpy"):
        tracemalloc.start()
        found = gpuauc.aupro(masks, maps)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        with pytest.raises(MemoryError, match="memory_limit is 2 MiB"):
            gpuauc.pro_curve(masks, maps)
    assert peak < limit
    assert found == pytest.approx(expected, abs=ROUNDING)


@pytest.mark.parametrize("n_channels", [1, 3])
def test_an_image_with_channels_is_not_taken_for_a_stack(rng, n_channels):
    mask, scores = rng.random((2, 40, 32, n_channels))
    with pytest.raises(ValueError, match=r"masks\[0\] has shape .* channels last"):
        gpuauc.aupro([mask > 0.8], [scores])
    found = gpuauc.aupro(mask[:, None] > 0.8, scores[:, None], backend="numpy")
    assert found == pytest.approx(oracles.aupro(mask > 0.8, scores), abs=1e-12)
