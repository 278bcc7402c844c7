import os
import signal
import time
from pathlib import Path

import pytest


def test_first() -> None:
    pass


class TestNative:
    def test_segfault(self) -> None:
        os.kill(os.getpid(), signal.SIGSEGV)


def test_exit() -> None:
    os._exit(0)


def test_hang(capfd: pytest.CaptureFixture[str]) -> None:
    with capfd.disabled():
        print("hanging now", flush=True)
    time.sleep(600)


@pytest.mark.parametrize("me, other", [("ping", "pong"), ("pong", "ping")])
def test_meet(me: str, other: str) -> None:
    """Ends only if the other runs at the same time."""
    Path(me).touch()
    while not Path(other).exists():
        time.sleep(0.01)
