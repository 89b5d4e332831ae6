"""The walkthroughs, typed into a real shell from their own text."""

import os
import pty
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.processes import free_port, wait_for

PAGES = sorted(Path(__file__).parents[1].glob("docs/walkthrough-*.md"))
PORTS = ("18830", "15000")  # as the pages give them; a test takes free ones
COLOURS = re.compile(r"\x1b\[[\d;]*m")


class Terminal:
    """One bash, with its background jobs, whose output all goes to one screen."""

    def __init__(self, folder):
        reader, writer = pty.openpty()
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])
        self._shell = subprocess.Popen(
            ["bash"],
            cwd=folder,
            env=os.environ | {"PATH": path},
            stdin=subprocess.PIPE,
            stdout=writer,
            stderr=writer,
            start_new_session=True,
        )
        os.close(writer)
        self._bytes, self._since = bytearray(), 0
        threading.Thread(target=self._read, args=(reader,), daemon=True).start()

    def _read(self, reader):
        with os.fdopen(reader, "rb", buffering=0) as screen, suppress(OSError):
            while data := screen.read(4096):
                self._bytes += data

    def _screen(self):
        return COLOURS.sub("", self._bytes.decode(errors="ignore"))

    def type(self, command):
        self._since = len(self._screen())
        self._shell.stdin.write(f'{command}\necho "[exit $?]"\n'.encode())
        self._shell.stdin.flush()
        assert self._find(r"\[exit (\d+)\]")[1] == "0", command

    def see(self, line):
        """The line must follow the one last seen. `...` stands for any text."""
        pattern = ".*?".join(r"\s+".join(map(re.escape, part.split())) for part in line.split("..."))
        self._since = self._find(pattern).end()

    def _find(self, pattern):
        return wait_for(lambda: re.compile(pattern).search(self._screen(), self._since), pattern, timeout=280)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.killpg(self._shell.pid, signal.SIGKILL)
        self._shell.communicate()
        print(self._screen())


def follow(text, folder):
    """A toml block is the file that its first line names. In a console block, `$ ` starts a command."""
    for port in PORTS:
        text = text.replace(port, str(free_port()))
    blocks = re.findall(r"```(toml|console)\n(.*?)```", text, re.DOTALL)
    assert blocks
    with Terminal(folder) as terminal:
        for language, block in blocks:
            if language == "toml":
                (folder / block.split()[1]).write_text(block)
                continue
            for line in block.replace("\\\n", "").splitlines():
                if line.startswith("$ "):
                    terminal.type(line[2:])
                else:
                    terminal.see(line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
class TestEachWalkthrough:
    def test_until_its_plant_starts(self, page, tmp_path):
        steps, _ = re.split(r"## \d\. Start the (?:machine|cell|line)", page.read_text())
        follow(steps, tmp_path)

    @pytest.mark.slow
    @pytest.mark.timeout(360)  # too short for a later overheat to pass for the one in the text
    def test_whole(self, page, tmp_path):
        follow(page.read_text(), tmp_path)
