import time
from collections.abc import Iterator

import pytest
import torch

SIZE = 1024
Workspace = tuple[torch.Tensor, torch.cuda.Stream]


def total(buffer: torch.Tensor, stream: torch.cuda.Stream) -> float:
    with torch.cuda.stream(stream):
        return buffer.sum().item()


@pytest.fixture(scope="module")
def workspace() -> Iterator[Workspace]:
    """Run each kernel once, since loading one may wait for the whole card."""
    buffer, side = torch.zeros(SIZE, device="cuda"), torch.cuda.Stream()
    buffer.fill_(0.0)
    torch.cuda._sleep(1)
    total(buffer, side)
    torch.cuda.synchronize()
    yield buffer, side
    torch.cuda.synchronize()


def test_buffer_starts_empty(workspace: Workspace) -> None:
    assert total(*workspace) == 0


def test_launch_is_asynchronous(workspace: Workspace) -> None:
    torch.cuda._sleep(2_000_000_000)  # Clock cycles: about a second.
    assert not torch.cuda.current_stream().query()


def test_side_stream_reads_the_buffer(workspace: Workspace) -> None:
    buffer, side = workspace
    buffer.fill_(1.0)
    time.sleep(0.05)  # The bug: this should be side.wait_stream(torch.cuda.current_stream()).
    assert total(buffer, side) == SIZE
