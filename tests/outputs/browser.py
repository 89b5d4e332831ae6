import contextlib
import itertools
import json
import os
import shutil
import signal
import subprocess
import urllib.request

from websockets.sync.client import connect

from tests.support.processes import wait_for

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --hide-scrollbars --no-proxy-server "
    "--remote-debugging-port=0"
)


class Browser:
    """Headless Chromium, driven over its DevTools socket. `events` holds what it reported on the way."""

    def __init__(self, folder):
        self.folder, self.events, self.ids = folder, [], itertools.count(1)

    def __enter__(self):
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        assert program, "these tests need Chromium: apt install chromium"
        words = [program, *FLAGS.split(), f"--user-data-dir={self.folder}", "about:blank"]
        words += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        words += ["--no-sandbox"] if os.geteuid() == 0 else []
        self.process = subprocess.Popen(words, stderr=subprocess.DEVNULL, start_new_session=True)
        self.socket = connect(wait_for(self._tab, "Chromium", 100), max_size=None, proxy=None, ping_interval=None)
        for domain in ("Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")
        return self

    def __exit__(self, *_):
        self.socket.close()
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def _tab(self):
        with contextlib.suppress(OSError, IndexError):
            port = (self.folder / "DevToolsActivePort").read_text().split()[0]
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/json") as reply:
                return next((tab["webSocketDebuggerUrl"] for tab in json.load(reply) if tab["type"] == "page"), None)

    def call(self, method, **params):
        id_ = next(self.ids)
        self.socket.send(json.dumps({"id": id_, "method": method, "params": params}))
        while (message := json.loads(self.socket.recv(60))).get("id") != id_:
            self.events.append(message)
        return message.get("result", {})

    def resize(self, width, height, scale=1):
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": width < 600}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)

    def open(self, url):
        self.call("Page.navigate", url=url)

    def evaluate(self, script):
        """None if it throws, as it may while a page loads."""
        return self.call("Runtime.evaluate", expression=script, returnByValue=True).get("result", {}).get("value")

    def texts(self, selector):
        return self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.textContent)") or []

    def shows(self, selector, text):
        """Waits until some element holds the text."""
        wait_for(lambda: any(text in found for found in self.texts(selector)), f"{text!r} in {selector}", 60)

    def press(self, label, within="body"):
        found = f"[...document.querySelectorAll('{within} :is(a, button)')]"
        wanted = f"{found}.find(e => e.checkVisibility() && e.textContent.includes({json.dumps(label)}))"
        wait_for(lambda: self.evaluate(f"({wanted}.click(), true)"), f"the button {label!r}", 60)

    def fill(self, form, **fields):
        for name, text in fields.items():
            field = f"document.querySelector('{form} [name={name}]')"
            assert self.evaluate(f"{field}.value = {json.dumps(text)}, {field}.dispatchEvent(new Event('input'))")

    def colour_scheme(self, scheme):
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
