import random

from edge_agent.store.owed import MOST_RANGES, OwedReadings, runs


def owed(debts):
    return [seq for first, end in debts["a"].ranges for seq in range(first, end)] if debts else []


def test_it_behaves_like_a_set():
    chance, debts, model = random.Random(0), OwedReadings(), set()
    for _ in range(3000):
        seq = chance.randrange(150)
        if chance.random() < 0.8:
            debts.miss(("a", seq, seq))
            model.add(seq)
        else:
            span = range(seq, seq + chance.randrange(1, 12))
            assert debts.settle("a", [(span.start, span.stop)]) == len(model.intersection(span))
            model.difference_update(span)
        assert (debts["a"].ranges if model else []) == runs(sorted(model))
        assert debts.count == len(model)


def test_endless_holes_stay_bounded_and_none_is_forgotten():
    debts = OwedReadings()
    for seq in range(0, 2000, 2):
        debts.miss(("a", seq, seq))
    assert len(debts["a"].ranges) <= MOST_RANGES
    assert set(range(0, 2000, 2)) <= set(owed(debts))
