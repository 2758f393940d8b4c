"""What the user has set, and the backends that can be named."""
