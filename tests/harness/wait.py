"""Waiting for something that the cluster does in its own time."""

import time

from harness.api import ApiError

patience = 1  # multiplies time-outs; set by --patience


def wait_until(check, timeout=30):
    """Calls check until it returns something true, and returns that.

    A failed assertion, a missing key and an API error all mean "not yet"; when the time is up, the
    last of them is raised.
    """
    deadline, pause = time.monotonic() + timeout * patience, 0.005 * patience
    while True:
        try:
            value = check()
            assert value, f"still {value!r} after {timeout} s"
            return value
        except (AssertionError, LookupError, ApiError):
            if time.monotonic() > deadline:
                raise
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25 * patience)
