"""One module for each subject, with ``run(bench)`` for the CPU and ``run_gpu(bench)`` for a GPU."""
