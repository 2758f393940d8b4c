"""Ctrl-C at each line of the library in turn."""

import contextvars
import itertools
import os
import sys

import gpuauc

_PACKAGE = os.path.dirname(gpuauc.__file__) + os.sep


def interrupted(call, n_lines):
    """Raise `KeyboardInterrupt` after so many of the library's lines. False if it had no more."""
    lines = itertools.count()

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(_PACKAGE):
            return None
        if event == "line" and next(lines) == n_lines:
            raise KeyboardInterrupt
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        contextvars.copy_context().run(call)  # A skipped `__exit__` must not reach other tests.
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return next(lines) > n_lines  # Python drops an error that arrives in a finalizer.


def assert_whole_or_not_at_all(make, change, observe):
    """However `change` is cut short, `observe` sees what `make` gave, or else the whole change."""
    changed = make()
    change(changed)
    before, after = outcomes = observe(make()), observe(changed)
    assert before != after
    for n_lines in itertools.count():
        subject = make()
        if not interrupted(lambda subject=subject: change(subject), n_lines):
            break
        assert observe(subject) in outcomes, f"interrupted after {n_lines} lines"
    assert n_lines > 3
