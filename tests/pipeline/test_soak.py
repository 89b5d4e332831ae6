import gc
import math
import random
import sys

import pytest

from edge_agent.core import faults
from tests.support.rigs.pipeline import PipelineRig, head


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_month_through_the_pipeline_holds_no_more_memory_than_its_first_days():
    rig, chance = PipelineRig(head('high = 70\nvalid = [1, 150]\ndrivers = ["head.running"]')), random.Random(0)
    heat, blocks, sizes, kinds = 30.0, [], [], set()
    for _day in range(30):
        for _job in range(48):
            load, samples = chance.choice([0, 0.4, 0.7, 1]), []
            for _ in range(1800):
                heat += (25 + 52 * load - heat) * -math.expm1(-1 / 900)
                bad = chance.random() < 1e-4
                samples.append(chance.choice([0, 140, faults.NO_REPLY]) if bad else round(chance.gauss(heat, 0.1), 1))
            rig.play(samples, running=load)
            kinds |= {getattr(event, "kind", None) for event in rig.events}
            rig.events.clear()
            rig.readings.clear()
        gc.collect()
        blocks.append(sys.getallocatedblocks())
        sizes.append(len(repr(rig.pipeline.snapshot(rig.at))))
    print(f"allocated blocks by day: {blocks}")
    assert {"overheat", "early-warning", "sensor"} <= kinds
    assert blocks[-1] - blocks[2] < 500
    assert sizes[-1] < 1.2 * sizes[2]
