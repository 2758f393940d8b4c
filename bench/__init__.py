"""Speed and memory, as ratios beside other libraries in one run: ``python -m bench``."""
