from bench.harness import Bench
from bench.suites import curves


def test_the_gpu_rows_run_and_agree_with_torchmetrics_on_host_tensors():
    bench = Bench(quick=True)
    curves.run_gpu(bench, device="cpu", backend="numpy")
    agreements = [timing.agrees for race in bench.races for timing in race.peers.values()]
    assert (len(bench.races), agreements) == (5, [True] * 3)
