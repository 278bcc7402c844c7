import torch


def matmul_error() -> float:
    """Return the largest error of a float32 product, against float64."""
    generator = torch.Generator().manual_seed(0)
    a, b = torch.randn(2, 1024, 1024, generator=generator).cuda()
    return ((a @ b).double() - a.double() @ b.double()).abs().max().item()


def test_identity() -> None:
    eye = torch.eye(64, device="cuda")
    assert torch.equal(eye @ eye, eye)


def test_fast_matmul() -> None:
    torch.backends.cuda.matmul.allow_tf32 = True  # The bug: it is never turned off.
    assert matmul_error() < 1.0


def test_sum() -> None:
    assert torch.arange(100, device="cuda").sum().item() == 4950


def test_matmul_is_accurate() -> None:
    assert matmul_error() < 3e-3
