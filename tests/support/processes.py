import socket
import subprocess
import sys
import time

AGENT = [sys.executable, "-m", "edge_agent"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, what="the condition", timeout=30):
    """The first true result. The timeout only ends a hang; it is never the thing under test."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


class Processes:
    """Starts `edge-agent` commands, each with its output in `process.log`, and ends them with the test."""

    def __init__(self, folder):
        self.folder, self.started = folder, []

    def start(self, *words, agent=AGENT, **options):
        log = self.folder / f"process-{len(self.started)}.log"
        with log.open("wb") as out:
            process = subprocess.Popen([*agent, *map(str, words)], stdout=out, stderr=out, **options)
        process.log = log
        self.started.append(process)
        return process

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started:
            process.kill()
            process.wait()
            print(process.log.read_text()[-4000:])
