"""What the black-box tests are written with. The fixtures are in tests/conftest.py."""

import pytest

pytest.register_assert_rewrite("harness.api", "harness.cluster", "harness.operators")

from harness.api import APPLY, JSON_PATCH, MERGE, STRATEGIC, Api, ApiError  # noqa: E402
from harness.objects import condition, obj, pod, unique  # noqa: E402
from harness.wait import wait_until  # noqa: E402

__all__ = [
    "APPLY", "JSON_PATCH", "MERGE", "STRATEGIC", "Api", "ApiError", "condition", "obj", "pod", "unique", "wait_until",
]  # fmt: skip
