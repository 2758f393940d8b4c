"""The accumulators: metrics of rows that arrive in batches."""
