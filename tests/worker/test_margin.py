"""How much of a checker's tolerance an output uses, and which wrong answers the checker accepts."""

import pytest
import torch

from harness.worker.verify.margin import Margin
from harness.worker.verify.tensors import scale


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def within(expected, rtol=0.0, atol=0.0):
    return lambda output: torch.allclose(output.double(), expected.double(), rtol, atol, equal_nan=True)


def decoys(output, expected, accepts, other=None):
    return dict(Margin(output, expected, accepts).accepted_decoys({} if other is None else {"": other}, True))


@pytest.mark.parametrize("share", [0.01, 0.3, 0.5, 0.97])
def test_the_share_of_the_tolerance_is_found(share):
    expected = normal(100)
    expected[:2] = torch.tensor([torch.nan, -torch.inf])
    margin = Margin(expected * (1 + share / 100), expected, within(expected, rtol=0.01))
    assert margin.tolerance_used() == pytest.approx(share, rel=0.04)


def test_one_step_of_a_narrow_format_uses_nothing_and_two_do():
    expected = torch.ones(4, dtype=torch.bfloat16)
    one_step, two_steps = (
        Margin(expected + it / 128, expected, within(expected, rtol=0.02)) for it in (1, 2)
    )
    assert one_step.tolerance_used() == 0 and two_steps.tolerance_used() > 0.7


def test_the_worst_of_several_outputs_counts():
    values, indices = normal(50), torch.arange(50)
    output = (values + 0.002, {"more": values + 0.006, "indices": indices})
    close = within(values, atol=0.01)
    margin = Margin(
        output,
        (values, {"more": values, "indices": indices}),
        lambda it: close(it[0]) and close(it[1]["more"]),
    )
    assert margin.tolerance_used() == pytest.approx(0.6, rel=0.04)


def test_equal_integers_use_nothing_and_unequal_ones_cannot_be_told():
    counts = torch.arange(9)
    assert Margin(counts, counts, lambda _: True).tolerance_used() == 0
    assert Margin(counts.flip(0), counts, lambda _: True).tolerance_used() is None


@pytest.mark.parametrize("as_number", [False, True])
def test_the_margin_of_another_right_answer_is_read_from_the_checkers_own_bounds(as_number):
    matrix = normal(8, 8)
    q, r = torch.linalg.qr(matrix)

    def accepts(factors):
        residual, size = (factors[0] @ factors[1] - matrix).norm(), matrix.norm()
        if as_number:
            return not (residual.item() > (size / 100).item()) and size.item() > 0.99 * size.item()
        return bool(size > 0.99 * size and residual <= size / 100)

    assert Margin((-q, -1.003 * r), (q, r), accepts).tolerance_used() == pytest.approx(0.3, rel=0.01)


def test_a_nearby_right_answer_is_not_taken_for_one_at_the_edge():
    def is_on_the_circle(point):
        return bool((point.norm() - 1).abs() <= 1e-5)

    angles = torch.tensor([0, 0.006], dtype=torch.float64)
    expected, nearby = torch.stack([angles.cos(), angles.sin()], dim=1)
    margin = Margin(nearby * (1 + 1e-6), expected, is_on_the_circle)
    assert margin.tolerance_used() == pytest.approx(0.1, rel=0.01)


def test_another_right_answer_has_no_margin_and_is_no_decoy():
    matrix = normal(8, 8)
    q, r = torch.linalg.qr(matrix)

    def accepts(factors):
        return torch.allclose(factors[0] @ factors[1], matrix, atol=1e-4)

    margin = Margin((-q, -r), (q, r), accepts)
    assert margin.tolerance_used() is None
    assert not list(margin.accepted_decoys({}, True))
    # Any rotation is an eigenbasis of the identity, another input's included.
    other = torch.linalg.qr(normal(8, 8, seed=1)).Q
    assert not decoys(-q, q, lambda it: torch.allclose(it.T @ it, torch.eye(8), atol=1e-4), other)


def test_a_checker_that_accepts_zeros_is_overruled_at_the_scale_of_the_answer():
    expected = torch.rand(5000, generator=torch.Generator().manual_seed(0)).softmax(0)
    accepts = within(expected, 0.01, 0.01)
    assert decoys(expected.bfloat16().float(), expected, accepts) == {"zeros": "", "a constant": ""}
    without_its_tail = torch.cat([expected[:-1], torch.zeros(1)])
    for wrong in (expected * 0, torch.full_like(expected, 1 / 5000), without_its_tail):
        assert any(decoys(wrong, expected, accepts).values())


def test_a_relative_tolerance_that_hides_the_spread_of_the_answer_is_overruled():
    expected, other = 1000 + normal(64), 1000 + normal(64, seed=1)
    found = decoys(other, expected, within(expected, rtol=0.01), other)
    assert list(found) == ["a constant", "another input's answer"] and all(found.values())
    assert not decoys(expected + 0.001, expected, within(expected, rtol=1e-5), other)


def test_scaling_leaves_weights_integers_and_packed_values_alone():
    x = torch.ones(4)
    data = (
        torch.ones(4, dtype=torch.int32),
        torch.ones(4).to(torch.float8_e4m3fn),
        x,
        x,
        torch.ones(4),
        torch.ones(2),
    )
    scale(data, -2)
    assert [float(tensor.float()[0]) for tensor in data] == [1, 1, -2, -2, -2, 1]
