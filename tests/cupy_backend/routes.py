"""The backend's ways of counting float32 scores, forced on a few rows as its self-check does."""

from gpuauc._backends.cupy import routes

_FOR_NARROW_KEYS = ("histogram", "sort of long words")
ROUTES = [name for name in routes._LIMITS if name not in _FOR_NARROW_KEYS]


def on_route(target, name):
    return target._replace(backend=target.backend._route(name).backend)
