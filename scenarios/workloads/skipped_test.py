"""Run with pytest. On a small card the large test is skipped, and pytest still exits 0."""
import pytest
import torch


@pytest.mark.parametrize("gib", [0.25, 3])  # type: ignore[untyped-decorator, unused-ignore]
def test_a_sum(gib: float) -> None:
    if torch.cuda.mem_get_info()[0] < (gib + 0.25) * 2**30:
        pytest.skip("the card is too small")
    count = int(gib * 2**28)
    assert torch.ones(count, device="cuda").sum().item() == pytest.approx(count)
