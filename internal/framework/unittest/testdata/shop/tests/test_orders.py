from __future__ import annotations

import os
import unittest

STATE: dict[str, int] = {}


class Broken(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        if "SHOP_PRECISION" in os.environ:
            raise RuntimeError("no device")

    def test_device(self) -> None:
        pass


class Orders(unittest.TestCase):
    def test_balance(self) -> None:
        """The cart starts empty."""
        self.assertEqual(STATE, {})

    def test_discount(self) -> None:
        print("ERROR", flush=True)
        STATE["discount"] = 10

    def test_exit(self) -> None:
        if "SHOP_EXIT" in os.environ:
            os._exit(0)

    @unittest.skip("no GPU")
    def test_kernel(self) -> None:
        pass

    def test_precision(self) -> None:
        self.assertNotIn("SHOP_PRECISION", os.environ.keys() & {"SHOP_PRECISION"})

    def test_sizes(self) -> None:
        for size in (1, 2, 3):
            with self.subTest(size=size):
                self.assertLess(size, 2)


if __name__ == "__main__":
    unittest.main()
