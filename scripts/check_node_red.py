"""Run docs/node-red-flow.json in a real Node-RED against the demo, all on loopback. It takes about a minute.

Usage: python scripts/check_node_red.py NODE_RED
where NODE_RED is the program, such as node_modules/.bin/node-red after `npm install node-red`.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from tests.support.processes import Processes, free_port, wait_for  # noqa: E402

SETTINGS = {
    "uiHost": "127.0.0.1",
    "telemetry": {"enabled": False, "updateNotification": False},
    "externalModules": {"autoInstall": False, "palette": {"allowInstall": False}},
    "editorTheme": {"palette": {"catalogues": []}},
    "credentialSecret": False,
}


def main(program: str, folder: Path, stack: contextlib.ExitStack) -> None:
    mqtt_port, port, log = free_port(), free_port(), folder / "node-red.log"
    flow = json.loads((ROOT / "docs/node-red-flow.json").read_text())
    next(node for node in flow if node["type"] == "mqtt-broker")["port"] = mqtt_port
    (folder / "flows.json").write_text(json.dumps(flow))
    (folder / "settings.js").write_text(f"module.exports = {json.dumps(SETTINGS)};")

    def fetch(path: str, body: bytes | None = None) -> str:
        with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", body) as reply:
            return reply.read().decode()
        return ""

    def expect(text: str, path: str | None = None) -> None:
        wait_for(lambda: text in (fetch(path) if path else log.read_text()), repr(text), timeout=120)
        print(f"{path or 'the debug output'} shows {text!r}")

    command = [program, "--no-telemetry", "--userDir", str(folder), "--port", str(port), "flows.json"]
    node_red = stack.enter_context(subprocess.Popen(command, stdout=stack.enter_context(log.open("wb"))))
    stack.callback(node_red.terminate)
    expect("No gateway has been heard yet", "/edge-agent")
    demo = Processes(folder).start("demo", "--mqtt-port", mqtt_port)
    stack.callback(demo.wait)
    stack.callback(demo.terminate)
    for text in ("demo: online", "head.bearing", "limit in", 'class="alarm"'):
        expect(text, "/edge-agent")
    expect("demo overheat:")
    fetch("/inject/edge-press", b"")
    expect("verb: 'acknowledge'")
    assert "[error]" not in log.read_text(), log.read_text()
    print(
        *(line for line in log.read_text().splitlines() if "Node-RED version" in line or "message:" in line), sep="\n"
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as cleanup:
        main(sys.argv[1], Path(scratch), cleanup)
