"""The public functions. Each checks its arguments, chooses a backend, computes and converts."""
