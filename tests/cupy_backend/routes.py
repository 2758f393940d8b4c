"""The backend's ways of counting float32 scores, forced on a few rows as its self-check does."""

from gpuauc._backends.cupy import routes

_FOR_OTHER_WORK = ("histogram", "sort of long words", "focus", "one-vs-rest")
ROUTES = [name for name in routes.NAMES if name not in _FOR_OTHER_WORK]


def on_route(target, name):
    return target._replace(backend=target.backend.routes[name]().backend)
