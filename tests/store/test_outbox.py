import random

from edge_agent.store.outbox import MOST_RANGES, Outbox, runs


def owed(outbox):
    return [seq for first, end in outbox.debts["a"].ranges for seq in range(first, end)] if outbox.debts else []


def test_it_behaves_like_a_set():
    chance, outbox, model = random.Random(0), Outbox(), set()
    for _ in range(3000):
        seq = chance.randrange(150)
        if chance.random() < 0.8:
            outbox.miss(("a", seq, seq))
            model.add(seq)
        else:
            span = range(seq, seq + chance.randrange(1, 12))
            assert outbox.settle("a", [(span.start, span.stop)]) == len(model.intersection(span))
            model.difference_update(span)
        assert (outbox.debts["a"].ranges if model else []) == runs(sorted(model))
        assert outbox.count == len(model)


def test_endless_holes_stay_bounded_and_none_is_forgotten():
    outbox = Outbox()
    for seq in range(0, 2000, 2):
        outbox.miss(("a", seq, seq))
    assert len(outbox.debts["a"].ranges) <= MOST_RANGES
    assert set(range(0, 2000, 2)) <= set(owed(outbox))


def test_a_miss_during_a_round_is_not_passed_over():
    outbox = Outbox()
    outbox.miss(("a", 10, 10))
    outbox.begin_round(["a"])
    outbox.miss(("a", 15, 15))
    outbox.settle("a", [(10, 11)])
    outbox.end_round("a", 100)
    assert outbox.debts["a"].start == 15
