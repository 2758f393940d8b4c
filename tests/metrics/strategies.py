"""Property tests draw a seed, and build their sample from it."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

properties = settings(
    max_examples=30,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
seeds = st.integers(0, 2**32 - 1)
