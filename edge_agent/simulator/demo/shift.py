"""The demo's machine finishes one die after another. During each, a part fails; then it is stopped and repaired."""

from typing import NamedTuple

from edge_agent.simulator.plants import machine
from edge_agent.simulator.plants.disturbances import PlantFault
from edge_agent.simulator.plants.machining import Operation
from edge_agent.simulator.playback import Playback

SPEED = 20
SEED = 1_000_000

_CUT = Operation(2880, 13600, 64, 8)
_STOP = Operation(420)
_ROUND_S = _CUT.seconds + _STOP.seconds
_FAILS_AT_S, _OPENS_AT_S = 1860, 1740
_ROUNDS = 6
_FAILURES = (  # kind, ramp in seconds, severity, news
    ("bearing", 300, 0.19, "The bearing begins to run dry"),
    ("cooler", 60, 0.9, "The oil cooler's pump fails"),
)


class Cue(NamedTuple):
    seconds: float  # into the recording
    text: str


def demo_shift() -> tuple[Playback, list[Cue]]:
    """It opens on a warm machine, shortly before the first failure, and ends at the same point of a later round."""
    faults, cues = [], []
    for index in range(_ROUNDS):
        begins = index * _ROUND_S
        kind, ramp_s, severity, news = _FAILURES[index % len(_FAILURES)]
        faults.append(PlantFault(kind, begins + _FAILS_AT_S, ramp_s, severity, repaired_s=begins + _CUT.seconds))
        cues += [
            Cue(begins + _FAILS_AT_S, f"{news}. The agent is not told: it sees only its sensors."),
            Cue(begins + _CUT.seconds, "The operator stops the spindle, and the fault is repaired."),
            Cue(begins + _ROUND_S, "The next cut starts. A healthy warm-up is no reason for a warning."),
        ]
    hours = (_ROUNDS * _ROUND_S + _OPENS_AT_S) / 3600
    recording = machine.record(SEED, hours, faults, operations=[_CUT, _STOP] * (_ROUNDS + 1))
    return Playback(recording, _OPENS_AT_S, SPEED, loop=True), cues
