"""A five-axis machining centre, as a network of heat capacities (J/K) and conductances (W/K).

The front bearing and the motor heat the spindle's housing. Oil carries that heat from the housing's jacket to a tank
with an on-off chiller. The ball screw and the column lose theirs to the hall.
"""

import math
from collections.abc import Sequence

import numpy as np

from edge_agent.core.arrays import Floats
from edge_agent.simulator.plants import machining
from edge_agent.simulator.plants.disturbances import PlantFault, damage, hall_temperature
from edge_agent.simulator.recording import Instrument, Recording, measure

LIMIT = 70
FAULTS = ("cooler", "chiller", "bearing")  # loss of oil flow, loss of refrigeration, friction from starved grease
INSTRUMENTS = (
    Instrument("head", "bearing", "°C", 0.1, noise=0.06, high=LIMIT),
    Instrument("head", "motor", "°C", 0.1, noise=0.1),
    Instrument("head", "coolant", "°C", 0.1, noise=0.06),
    Instrument("axis", "screw", "°C", 0.1, noise=0.06),
    Instrument("axis", "ambient", "°C", 0.1, noise=0.06),
    Instrument("axis", "drift", "µm", 0.1, noise=0.5),
    Instrument("drive", "rpm", "rpm", 1),
    Instrument("drive", "load", "%", 1),
    Instrument("drive", "feed", "m/min", 0.1),
)

_STEP_S = 5  # of the integration; the quickest node's time constant is over a minute
_TRIP, _RESTART = 85, 50  # the control stops the cut at one bearing temperature and resumes at the other
_OIL_SET_POINT = 24


def record(
    seed: int,
    hours: float = 8,
    faults: Sequence[PlantFault] = (),
    *,
    peak: float | None = None,
    operations: list[machining.Operation] | None = None,
) -> Recording:
    """A row a second, from a cold start. The seed settles the jobs, the weather and the machine's tolerances.

    With `peak`, the work includes hours of finishing, at the speed that levels a healthy bearing off at that value.
    """
    random = np.random.default_rng(seed)
    rows = math.ceil(hours * 3600)
    span = rows + -rows % _STEP_S
    plan = machining.mixed_jobs if peak is None else machining.long_finishing
    rpm, load, feed = machining.each_second(operations or plan(span, random), span, random)
    steps = np.arange(0.0, span, _STEP_S)
    ambient = hall_temperature(steps, random)
    tolerances = random.uniform(0.93, 1.07, 3).tolist()

    def heat_up(speed: Floats, broken: Sequence[PlantFault]) -> Floats:
        harm = [damage(broken, kind, steps) for kind in FAULTS]
        return _integrate(np.column_stack([*_losses(speed, load, feed), ambient, *harm]), *tolerances)

    if peak is not None:
        for _ in range(5):  # the rise above the oil goes roughly as the speed to the power of 1.4
            rise = max(float(heat_up(rpm, ())[:, 0].max()) - _OIL_SET_POINT, 1)
            rpm = np.minimum(rpm * ((peak - _OIL_SET_POINT) / rise) ** 0.7, 24000)

    *nodes, running = heat_up(rpm, faults).T
    seconds = np.arange(float(rows))
    bearing, motor, housing, coolant, screw, column = (np.interp(seconds, steps, node) for node in nodes)
    running = np.repeat(running, _STEP_S)[:rows]
    truth = {
        "bearing": bearing,
        "motor": motor,
        "coolant": coolant,
        "screw": screw,
        "ambient": np.interp(seconds, steps, ambient),
        # Steel grows 11.7 µm/m/K: the shaft, housing and screw push the tool down, and the column lifts it.
        "drift": 11.7 * (0.06 * (bearing - 20) + 0.15 * (housing - 20) + 0.1 * (screw - 20) - 0.3 * (column - 20)),
        "rpm": rpm[:rows] * running,
        "load": load[:rows] * running,
        "feed": feed[:rows] * running,
    }
    return measure(INSTRUMENTS, seconds, truth, random)


def _losses(rpm: Floats, load: Floats, feed: Floats) -> list[Floats]:
    """Watts in each step: the bearing's churning and load friction (Palmgren), copper, iron, the screw's nut."""
    speed, torque = rpm / 18000, load / 100
    watts = (250 * speed ** (5 / 3), 170 * speed * torque, 1100 * torque**2, 450 * speed**1.5, 9 * feed)
    return [each.reshape(-1, _STEP_S).mean(axis=1) for each in watts]


def _integrate(inputs: Floats, friction: float, jacket: float, mass: float) -> Floats:
    bearing = motor = housing = screw = column = float(inputs[0, 5])
    oil, chilling, running = float(_OIL_SET_POINT), False, True
    states = []
    for churn, rolling, copper, iron, nut, hall, lost_flow, lost_chill, starved in inputs.tolist():
        running = bearing < (_TRIP if running else _RESTART)
        chilling = oil > _OIL_SET_POINT + (-1 if chilling else 1)
        states.append((bearing, motor, housing, oil, screw, column, running))

        thinning = math.exp(-0.008 * (bearing - 50))  # warm grease drags less
        preload = 1 + 0.004 * (bearing - housing)  # a bearing hotter than its seat tightens
        rubbing = running * friction * (churn * thinning + rolling) * preload * (1 + 2 * starved)
        windings = running * (copper * (1 + 0.0039 * (motor - 20)) + iron)
        from_bearing = 8.5 * (bearing - housing)
        from_motor = 32 * (motor - housing)
        to_oil = 85 * jacket * (1 - lost_flow) ** 0.8 * (housing - oil)  # turbulent transfer goes as flow^0.8
        to_column = 4 * (housing - column)

        bearing += _STEP_S * (rubbing - from_bearing) / (3000 * mass)
        motor += _STEP_S * (windings - from_motor) / 7000
        housing += _STEP_S * (from_bearing + from_motor - to_oil - to_column - 6 * (housing - hall)) / (22000 * mass)
        oil += _STEP_S * (to_oil + 150 - 2400 * chilling * (1 - lost_chill) - 8 * (oil - hall)) / 45000
        screw += _STEP_S * (running * nut - 4.5 * (screw - hall)) / 6000
        column += _STEP_S * (to_column - 45 * (column - hall)) / 400000
    return np.array(states)
