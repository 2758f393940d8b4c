"""The one input policy: how arguments are read and matched, and what in them is an error."""
