"""The GPU benchmark's own code runs, and checks its answers, on the emulator."""

from bench.harness import Bench
from bench.suites import cupy_auc, gpu_traffic


def test_the_suite_runs(emulator, monkeypatch):
    def peak_bytes(cupy, call):
        with emulator.watch() as usage:
            call()
        return usage.peak_bytes

    monkeypatch.setattr(cupy_auc, "peak_bytes", peak_bytes)
    bench = Bench(quick=True, on_gpu=True)
    cupy_auc.run_gpu(bench, torch_device="cpu")
    assert bench.races[0].peers["torchmetrics"].agrees


def test_the_traffic_suite_counts_at_least_the_input(emulator):
    bench = Bench(quick=True)
    gpu_traffic.run(bench)
    moved = {f.work: f.value for f in bench.figures if f.measure == "bytes moved a row"}
    assert moved["float32 AUC"] > 5 + 2 + 2
    assert moved["float32 AUC, by the sort"] > 5 + 4 + 4 + 4
