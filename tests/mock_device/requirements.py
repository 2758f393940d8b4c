"""Whether the mock device can run here."""

import functools
import importlib.metadata
import platform
import shutil
import subprocess

CUPY = ("cupy-cuda13x", "14.2.0")
"""The wheel whose insides `install` relies on. The dev extra pins it."""


@functools.cache
def why_not():
    """What is missing, or None."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return f"it needs Linux on x86-64, and this is {platform.system()} on {platform.machine()}"
    for tool in ("gcc", "g++", "nm"):
        if shutil.which(tool) is None:
            return f"it needs {tool}, which is not on the PATH"
    version = subprocess.check_output(["gcc", "-dumpversion"], text=True).strip()
    if int(version.partition(".")[0]) < 12:
        return f"it needs gcc 12 or later for float16, and this is {version}"
    try:
        found = importlib.metadata.version(CUPY[0])
    except importlib.metadata.PackageNotFoundError:
        found = "none"
    if found != CUPY[1]:
        return f"it needs {'=='.join(CUPY)}, and {found} is installed"
    return None
