from math import nan

import numpy as np
from numpy.testing import assert_array_equal

from edge_agent.core.series import forward_fill, held_at, step_means


def test_each_column_is_filled_from_its_own_past_only():
    filled = forward_fill(np.array([[nan, 1], [2, nan], [nan, nan], [nan, 4]]))
    assert_array_equal(filled, [[nan, 1], [2, 1], [2, 1], [2, 4]])


def test_a_sample_is_held_until_the_next_or_until_it_is_too_old():
    moments, times = np.array([-1.0, 0, 5, 6, 10, 12]), np.array([0.0, 10, 11])
    assert_array_equal(held_at(moments, times, np.array([1, 2, nan]), 5), [nan, 1, 1, nan, 2, nan])
    assert np.isnan(held_at(moments, times[:0], times[:0], 5)).all()


def test_a_step_is_the_mean_of_its_known_values():
    means = step_means(np.array([1, 3, nan, 8, nan]), np.array([0, 2, 2, 4, 5]), np.array([2, 2, 4, 5, 5]))
    assert_array_equal(means, [2, nan, 8, nan, nan])
