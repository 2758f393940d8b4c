"""The packages of the ``cli`` extra, which a bare install lacks."""

from importlib.util import find_spec


def require(purpose: str, *packages: str) -> None:
    """Raise `ImportError`, with the install command, unless all the packages are present."""
    if missing := [package for package in packages if find_spec(package) is None]:
        raise ImportError(
            f'{purpose} needs {", ".join(missing)}: pip install ".[cli]" in the checkout'
        )
