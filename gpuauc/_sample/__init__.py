"""A call's arguments on their way to a backend, and the verdict on what the backend found."""
