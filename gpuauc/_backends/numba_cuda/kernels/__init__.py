"""The kernels, each beside the host function that launches it."""
