"""The GPU benchmark's own code runs, and checks its answers, on the emulator."""

from bench.harness import Bench
from bench.suites import cupy_auc


def test_the_suite_runs(emulator, monkeypatch):
    def peak_bytes(cupy, call):
        with emulator.watch() as usage:
            call()
        return usage.peak_bytes

    monkeypatch.setattr(cupy_auc, "peak_bytes", peak_bytes)
    bench = Bench(quick=True, on_gpu=True)
    cupy_auc.run_gpu(bench, torch_device="cpu")
    assert bench.races[0].peers["torchmetrics"].agrees
