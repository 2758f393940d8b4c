"""Tests of the Numba CUDA backend.

``test_processes.py`` runs the ``simulated_*``, ``compiled_*`` and ``stock_*`` files in processes of
their own, because they change Numba for good. The ``hardware_*`` files need a GPU.
"""
