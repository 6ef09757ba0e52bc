"""What the end-to-end tests share: ways to run the real binary, and to talk to it."""

import pytest

pytest.register_assert_rewrite(
    "harness.api",
    "harness.contract",
    "harness.guest",
    "harness.guides",
    "harness.holder",
    "harness.server",
    "harness.sse",
    "harness.store_walk",
)
