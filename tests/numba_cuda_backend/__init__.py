"""Tests of the Numba CUDA backend.

``test_processes.py`` runs the ``simulated_*``, ``compiled_*``, ``mocked_*`` and ``stock_*`` files
in other processes, because they change Numba for good. The ``hardware_*`` files need a GPU.
"""
