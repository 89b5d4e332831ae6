import re

from edge_agent.simulator.plants import machine
from edge_agent.store.capacity import bytes_a_second, describe_capacity
from edge_agent.store.formats.database import size_on_disk
from edge_agent.store.reading.history import HistoryReader
from tests.support.event_loop import on_loop
from tests.support.processes import free_port
from tests.support.rigs.mqtt_output import MqttOutputRig


@on_loop
async def test_simulated_data_takes_under_four_bytes_a_sample_and_less_than_check_says(tmp_path):
    values = machine.record(seed=1, hours=3).values[:, :3]
    async with MqttOutputRig(tmp_path, free_port()) as box:
        for second, row in enumerate(values.tolist()):
            box.at = second + second * 7919 % 3001 / 1e6
            box.read(dict(zip(("ambient", "running", "bearing"), row, strict=True)))
            if second % 120 == 119:
                box.at += 1
                await box.store.tick()
    size = size_on_disk(box.store.folder)
    assert size / values.size <= 4
    assert size <= bytes_a_second(box.config) * len(values)
    assert [list(reading.values.values()) for reading in HistoryReader(box.store.folder).readings()] == values.tolist()
    hours = int(re.search(r"(\d+) hours", describe_capacity(box.config))[1])
    assert 0.3 < hours / (3 * box.config.history.max_size / size) <= 1
