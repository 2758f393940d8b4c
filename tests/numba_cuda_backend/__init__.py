"""Tests of the Numba CUDA backend.

``test_processes.py`` runs the ``simulated_*.py`` and ``compiled_*.py`` files in processes of their
own, because they change Numba for good. The ``hardware_*.py`` files need a GPU.
"""
