import numpy as np
import pytest

from edge_agent.simulator.plants import cold_rolling, die_casting, hot_rolling, machine, mould, pickling
from edge_agent.simulator.plants.catalog import PLANTS
from edge_agent.simulator.plants.disturbances import PlantFault, damage, draw_fault, wander
from edge_agent.simulator.plants.machining import Operation

HOUR = 3600


def total(kind, onset_s=0):
    return [PlantFault(kind, onset_s, 60, 1)]


def effect(recording, cause, result):
    """The slope of one column on another, with all the others held."""
    others = [name for name in recording.names if name != result]
    inputs = np.column_stack([*map(recording.column, others), np.ones(len(recording.seconds))])
    return np.linalg.lstsq(inputs, recording.column(result))[0][others.index(cause)]


@pytest.mark.parametrize("plant", PLANTS.values(), ids=PLANTS)
class TestEveryPlant:
    def test_a_seed_repeats_and_another_differs(self, plant):
        first, again, other = (plant.record(seed, 2, ()).values for seed in (1, 1, 2))
        assert np.array_equal(first, again, equal_nan=True)
        assert not np.array_equal(first, other, equal_nan=True)

    @pytest.mark.parametrize("hours", [1 / 60, 0.0171, 12])
    def test_rows_cover_the_time_asked_for(self, plant, hours):
        recording = plant.record(3, hours, ())
        assert recording.seconds[0] == 0
        assert (np.diff(recording.seconds) > 0).all()
        assert hours * HOUR - 1800 < recording.seconds[-1] < hours * HOUR
        assert np.isfinite(recording.values[0]).all()

    def test_even_the_worst_faults_fit_the_registers(self, plant):
        recording = plant.record(4, plant.hours / 2, [PlantFault(kind, 0, 1, 1) for kind in plant.faults])
        counts = recording.values / [instrument.resolution for instrument in recording.instruments]
        assert np.nanmax(np.abs(counts)) < 2**15
        assert np.nanmax(np.abs(counts - counts.round())) < 1e-6

    def test_a_fault_changes_only_what_follows_it(self, plant):
        healthy = plant.record(5, 6, ())
        before = healthy.seconds < 3 * HOUR
        for kind in plant.faults:
            faulty = plant.record(5, 6, total(kind, 3 * HOUR))
            assert np.array_equal(healthy.values[before], faulty.values[before], equal_nan=True)
            assert not np.array_equal(healthy.values, faulty.values, equal_nan=True)


def test_damage_ramps_holds_and_is_repaired():
    faults = [PlantFault("cooler", 10, 20, 0.8, repaired_s=100), PlantFault("other", 0, 1, 1)]
    assert damage(faults, "cooler", np.array([0.0, 10, 20, 30, 99, 100])).tolist() == [0, 0, 0.4, 0.8, 0.8, 0]


def test_drawn_faults_vary():
    faults = [draw_fault("cooler", seed, 10) for seed in range(100)]
    assert all(2 * HOUR <= fault.onset_s <= 6 * HOUR for fault in faults)
    assert min(fault.ramp_s for fault in faults) < 60 < 1800 < max(fault.ramp_s for fault in faults)
    assert min(fault.severity for fault in faults) < 0.7 < 0.99 < max(fault.severity for fault in faults)


def test_wander_has_its_deviation():
    assert wander(np.arange(1e5), 2, 50, np.random.default_rng(0)).std() == pytest.approx(2, rel=0.1)


def test_healthy_machines_work_hard_rest_and_stay_under_the_limit():
    for seed in range(10):
        recording = machine.record(seed)
        assert 45 < recording.truth["bearing"].max() < machine.LIMIT
        assert 0.02 < (recording.column("rpm") == 0).mean() < 0.6


def test_a_hard_shift_levels_off_where_asked():
    bearing = machine.record(6, peak=69).truth["bearing"]
    assert bearing.max() == pytest.approx(69, abs=0.1)
    assert (bearing > 67).sum() > HOUR


def test_an_idle_spindle_settles_at_the_oils_temperature():
    recording = machine.record(7, 3, operations=[Operation(3 * HOUR)])
    assert recording.truth["bearing"][-1] == pytest.approx(24, abs=1.5)


@pytest.mark.parametrize(
    ("kind", "warmer_motor", "warmer_oil"),
    [("cooler", True, False), ("chiller", True, True), ("bearing", False, False)],
)
def test_each_machine_fault_overheats_in_its_own_way(kind, warmer_motor, warmer_oil):
    cut = [Operation(4 * HOUR, 14000, 40, 8)]
    healthy, faulty = (machine.record(8, 4, faults, operations=cut).truth for faults in ((), total(kind, HOUR)))
    crossing = np.argmax(faulty["bearing"] > machine.LIMIT)
    assert crossing > HOUR
    assert (faulty["motor"][crossing] - healthy["motor"][crossing] > 3) == warmer_motor
    assert (faulty["coolant"][crossing] > 27) == warmer_oil


def test_the_control_stops_a_spindle_that_runs_away():
    truth = machine.record(9, 2, total("bearing"), operations=[Operation(2 * HOUR, 18000, 30, 8)]).truth
    assert 85 < truth["bearing"].max() < 88
    assert truth["rpm"][truth["bearing"].argmax() + 10] == 0


def test_the_die_settles_by_its_mould_and_a_failure_stays_under_the_hotter_moulds_limit():
    healthy, clogged = die_casting.record(1, 2), die_casting.record(1, 2, total("water", HOUR))
    ends = [HOUR - 1, 2 * HOUR - 1]
    assert healthy.column("mould")[ends].tolist() == [9001, 8412]
    assert healthy.column("die")[ends] == pytest.approx([250, 190], abs=6)
    assert 250 < clogged.column("die")[-1] < 280


def test_the_mould_follows_its_settings_and_overheats_when_blocked():
    healthy = mould.record(1, 300)
    assert (np.diff(healthy.column("shot")) == 1).all()
    assert effect(healthy, "cooling_time", "mould") < 0 < effect(healthy, "melt_pressure", "mould")
    assert effect(healthy, "water_temp", "mould") > 0
    assert healthy.column("mould").max() < mould.LIMIT < mould.record(1, 48, total("channel")).column("mould").max()


def test_the_bath_has_sparse_lab_values_that_its_sensors_explain():
    recording = pickling.record(1, 480)
    sampled = np.isfinite(recording.column("hcl"))
    assert np.flatnonzero(sampled).tolist() == list(range(0, len(sampled), pickling.LAB_EVERY))
    assert np.abs(recording.column("iron") - recording.truth["iron"])[sampled].max() < 5
    assert np.corrcoef(recording.column("density"), recording.truth["iron"])[0, 1] > 0.9
    assert pickling.record(1, 480, total("dosing")).truth["hcl"].mean() < recording.truth["hcl"].mean() - 10


def test_rolling_force_follows_the_theory():
    cold, hot = cold_rolling.record(1, 100), hot_rolling.record(1, 100)
    assert effect(cold, "width", "force") > 0
    assert all(effect(cold, cause, "force") < 0 for cause in ("exit_thickness", "back_tension", "speed"))
    assert effect(hot, "temperature", "force") < 0
    assert all(effect(hot, cause, "force") > 0 for cause in ("exit_width", "carbon", "speed"))
