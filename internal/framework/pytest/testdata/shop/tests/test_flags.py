import os

os.environ["SHOP_PRECISION"] = "low"


def test_flags() -> None:
    pass
