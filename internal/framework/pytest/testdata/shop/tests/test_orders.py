from __future__ import annotations

import os

import pytest


def test_total(state: dict[str, int]) -> None:
    assert state == {}


def test_discount(state: dict[str, int]) -> None:
    state["discount"] = 10


def test_precision() -> None:
    assert "SHOP_PRECISION" not in os.environ


@pytest.mark.parametrize("text", ["plain", "a - b", "x] - [y", "p::q"])
def test_parse(text: str) -> None:
    print("checking FAILED")
    if text != "plain":
        raise ValueError(f"cannot parse {text!r} - bad")


def test_login(database: None) -> None:
    pass


@pytest.mark.skip(reason="no GPU")
def test_kernel() -> None:
    pass


@pytest.mark.xfail
def test_known() -> None:
    raise NotImplementedError


class TestRefund:
    def test_partial(self) -> None:
        assert 2 + 2 == 5
