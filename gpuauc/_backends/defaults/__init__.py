"""The contract's default primitives, in the array API and a backend's abstract methods alone."""
