import math
import threading
import time

import numpy as np
import pytest

from edge_agent.training.methods.fwa_lstm import BUDGET
from edge_agent.training.searches import objective as objective_module
from edge_agent.training.searches.fireworks import explosions, fireworks
from edge_agent.training.searches.objective import Objective
from edge_agent.training.searches.swarm import swarm

BOX = ((1, 15), (1, 50), (10, 20))
SEARCHES = pytest.mark.parametrize("search", [fireworks, swarm])


def bowl(point):
    return math.dist(point, (10, 37, 12))


def searched(search, cost=bowl, budget=300, seed=0, grain=1):
    objective = Objective(cost, BOX, grain, budget)
    search(objective, seed)
    return objective


@SEARCHES
def test_a_search_does_better_than_as_many_points_drawn_at_random(search):
    found = [bowl(searched(search, budget=800, seed=seed, grain=0.01).best) for seed in range(7)]
    drawn = np.random.default_rng(0).uniform(*np.transpose(BOX), (7, 800, 3))
    assert np.median(found) < 0.7 * np.median([min(map(bowl, points)) for points in drawn])


def test_fireworks_beat_random_points_within_a_small_budget_wherever_the_best_lies():
    random, (low, high), found, drawn = np.random.default_rng(99), np.transpose(BOX), [], []
    for seed in range(12):
        best = random.uniform(low, high)

        def cost(point, best=best):
            return float(np.linalg.norm((point - best) / (high - low)))

        found.append(cost(searched(fireworks, cost, BUDGET, seed).best))
        drawn.append(min(map(cost, random.uniform(low, high, (BUDGET, 3)))))
    assert np.mean(found) < 0.6 * np.mean(drawn)


@SEARCHES
@pytest.mark.parametrize("budget", [1, 7, 100])
def test_the_budget_is_spent_exactly_inside_the_box_and_on_no_point_twice(search, budget):
    asked = []
    searched(search, lambda point: asked.append(point) or bowl(point), budget)
    assert len(asked) == len(set(asked)) == budget
    assert all(
        low <= value <= high and value == int(value)
        for point in asked
        for value, (low, high) in zip(point, BOX, strict=True)
    )


@SEARCHES
def test_a_seed_repeats_a_search_whatever_the_cores_and_their_pace(search, monkeypatch):
    def uneven(point):
        time.sleep(point[1] % 3 / 2000)
        return bowl(point)

    runs = []
    for cores, seed in ((1, 0), (4, 0), (4, 1)):
        monkeypatch.setattr(objective_module, "_cores", lambda cores=cores: cores)
        runs.append(list(searched(search, uneven, 120, seed).tried.items()))
    assert runs[0] == runs[1] != runs[2]


def test_points_are_evaluated_on_all_cores_at_once(monkeypatch):
    monkeypatch.setattr(objective_module, "_cores", lambda: 3)
    together = threading.Barrier(3, timeout=30)
    costs = Objective(lambda point: together.wait(), [(0, 9)], 1, 3)(np.arange(3.0)[:, None])
    assert sorted(costs) == [0, 1, 2]


@SEARCHES
def test_a_candidate_that_diverges_never_wins(search):
    assert searched(search, lambda point: math.nan if point[1] > 20 else bowl(point)).best[1] <= 20
    assert searched(search, lambda point: math.nan, budget=80).curve == [math.inf] * 80


@SEARCHES
def test_a_search_ends_when_the_box_has_fewer_points_than_the_budget(search):
    objective = Objective(sum, [(0, 2), (0, 2)], 1, 1000)
    search(objective, 0)
    assert objective.best == (0, 0)


def test_good_fireworks_throw_many_sparks_a_short_way():
    counts, amplitudes = explosions(np.array([1.0, 2, 3, 4, 5]))
    assert counts == [20, 15, 10, 5, 2]
    assert amplitudes == pytest.approx([0, 4, 8, 12, 16], abs=1e-6)
    assert explosions(np.array([0.0, 9, 9, 9, 9]))[0] == [40, 2, 2, 2, 2]


def test_a_swarm_breeds_only_once_its_activity_is_under_the_threshold():
    def points(least_activity):
        return list(searched(lambda *given: swarm(*given, least_activity), budget=3000, grain=1e-6).tried)

    active, plain = points(0.1), points(0)
    assert active[:60] == plain[:60]
    assert active != plain
