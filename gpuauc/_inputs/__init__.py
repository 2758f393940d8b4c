"""Any array in, as a zero-copy column; results back out, in the caller's array type."""
