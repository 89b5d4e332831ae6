"""The master under arbitrary bytes and timings."""

from hypothesis import given, settings
from hypothesis import strategies as st

from edge_agent.modbus.framing import FRAMINGS
from edge_agent.simulator.servers.slave_faults import SlaveFaults
from tests.modbus.rig import Rig, plant

delays = st.one_of(st.floats(0, 0.03), st.floats(0, 1.5))
events = st.one_of(
    st.tuples(st.just("noise"), st.binary(min_size=1, max_size=300)),
    st.tuples(st.just("header"), st.tuples(st.integers(1, 2), st.sampled_from([2, 4]), st.integers(1, 4))),
    st.tuples(st.just("piece of echo"), st.integers(1, 17)),
    st.tuples(st.just("stranger"), st.integers(3, 255)),
    st.tuples(
        st.just("fault"),
        st.builds(
            SlaveFaults,
            late=delays,
            every=st.integers(1, 4),
            **dict.fromkeys(("queued", "bad_crc", "truncate", "garbage", "echo", "split"), st.booleans()),
        ),
    ),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(st.sampled_from(list(FRAMINGS)), st.lists(st.tuples(delays, events), max_size=25))
def test_no_bytes_or_timing_give_a_wrong_value_or_stop_the_polling(framing, script):
    rig = Rig(plant(units=2, size=2, poll="400ms", bus=f'tcp = "link:1"\nframing = "{framing}"'))
    wrap = FRAMINGS[framing]().wrap
    rig.run(1.3)
    for delay, (kind, detail) in script:
        rig.run(delay)
        if kind == "noise":
            rig.inject(detail)
        elif kind == "header":
            unit, size, missing = detail
            rig.inject(wrap(unit, bytes((3, size)) + bytes(size))[: -missing - 1])
        elif kind == "piece of echo":
            rig.inject(rig.sent[-1][1][:detail])
        elif kind == "stranger":
            rig.inject(wrap(detail, b"\x03\x04\x00\x00\x00\x00"))
        elif framing != "tcp" or not (detail.truncate or detail.split):
            # Modbus TCP has no checksum, so nothing could tell noise inside a frame from its data.
            rig.slaves.faults[1] = detail
    rig.slaves.faults.clear()
    rig.run(18)
    assert {poll.device for poll in rig.run(1) if not poll.faults} == {"u1", "u2"}
    assert not rig.wrong
    assert not rig.problems[-1]
