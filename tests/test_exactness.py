"""The judge of every other test must itself tell right from wrong."""

import numpy as np
import pytest

from watchybench import exactness
from watchybench.model.forest import LEAF, Forest
from watchybench.model.links import Link
from watchybench.model.signature import Feature, Signature
from watchybench.model.trained import Trained


def expected(margins, leaves, link="identity", float32=False):
    """A forest of lone leaves, with a trainer that gives these margins."""
    margins, leaves = np.array(margins, dtype=float), np.array(leaves, dtype=float)
    trees, outputs = leaves.shape
    zeros = np.zeros(trees, dtype=int)
    signature = Signature((Feature(),), outputs, Link(link), tuple(range(max(2, outputs))))
    forest = Forest(
        signature,
        np.arange(trees),
        zeros,
        np.zeros(outputs),
        zeros + LEAF,
        zeros * 1.0,
        zeros > 0,
        zeros,
        zeros,
        leaves,
        zeros * 1.0,
    )
    return exactness.expect(Trained(forest, lambda rows: margins, float32), np.zeros((len(margins), 1)))


def test_a_margin_is_held_to_the_larger_of_itself_and_the_scale():
    judge = expected([[0], [0], [100], [100], [0], [0]], [[1], [-2]])
    answers = np.array([2.9e-5, 3.1e-5, 100.0009, 100.0011, np.nan, np.inf])
    assert judge.wrong("margins", answers).tolist() == [False, True, False, True, True, True]


@pytest.mark.parametrize("float32", [False, True])
def test_a_float32_trainers_own_rounding_is_allowed_and_no_more(float32):
    leaves = np.full((4000, 1), np.float32(0.1))
    drifted = leaves.cumsum(dtype=np.float32)[-1]
    judge = expected([[drifted]] * 2, leaves, float32=float32)
    assert judge.wrong("margins", np.array([400, 400.1])).tolist() == [not float32, True]


def test_a_small_probability_is_held_to_its_own_size():
    judge = expected([[20, 0, -20]] * 2, [[1, 2, 3]], "softmax")
    answers = judge.answers("scores").astype(np.float32)
    answers[1, 2] *= 1.01
    assert judge.wrong("scores", answers).tolist() == [False, True]


def test_another_label_passes_only_within_the_tolerance():
    judge = expected([[1, 1.000005, 0], [1, 1.00003, 0], [1, 1, 0], [1, 0, 0], [1, 0, 0]], [[1, 0.5, 0.25]])
    assert judge.wrong("label", np.array([0, 0, 1, -3, 3])).tolist() == [False, True, False, True, True]
    lone = expected([[5e-6], [5e-5], [-5e-5]], [[0.25], [0.75]])
    assert lone.wrong("label", np.array([0, 0, 0])).tolist() == [False, True, False]


def test_tied_votes_must_go_to_the_first_class():
    judge = expected([[0, 0.5, 0.5]] * 2, [[0, 0.5, 0], [0, 0, 0.5]])
    assert judge.wrong("label", np.array([1, 2])).tolist() == [False, True]
