"""``make gpu-check``: the tests and benchmarks that need a real GPU. See docs/gpu.md."""
