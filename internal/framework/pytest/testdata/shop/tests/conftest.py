from __future__ import annotations

import pytest

STATE: dict[str, int] = {}


@pytest.fixture
def state() -> dict[str, int]:
    return STATE


@pytest.fixture
def database() -> None:
    raise RuntimeError("no database at /tmp/db-4f2a/socket")
