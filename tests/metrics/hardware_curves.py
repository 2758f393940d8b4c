"""What `make gpu-check` runs of this folder: the rest needs scikit-learn."""

from tests.metrics.test_backends_agree import test_every_result_agrees_with_the_numpy_backends

__all__ = ["test_every_result_agrees_with_the_numpy_backends"]
