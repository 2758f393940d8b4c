"""Showing, on a real GPU, that updates follow the current stream and never wait for it."""

import torch

_CYCLES = 3 * 10**9  # Between one and three seconds.


def busy_side_stream(make, feed):
    """Feed a new metric behind a long kernel on a side stream, and compute it.

    `feed(metric)` is a generator, which yields where the long kernel is to start. An update on
    another stream would overtake that kernel, and one that waited would outlast it.
    """
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        # Loading a kernel and growing the memory pool both wait, so a rehearsal does those.
        list(feed(make()))
        metric, finished = make(), torch.cuda.Event()
        for _ in feed(metric):
            side.synchronize()
            torch.cuda._sleep(_CYCLES)
            finished.record()
        assert not finished.query(), "update waited for the device"
        return metric.compute()
