"""Headless Chromium, driven through its DevTools pipe, with every host name unresolvable."""

import json
import os
import select
import shutil
import subprocess
import sys
from pathlib import Path

_NAMES = ("chromium", "chromium-browser", "google-chrome")
EXECUTABLE = next(filter(None, map(shutil.which, _NAMES)), None) if os.name == "posix" else None

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]
# Chromium reads commands from descriptor 3 and answers on 4.
_LAUNCH = (
    "import os, sys; os.dup2(0, 3); os.dup2(1, 4); os.dup2(2, 1); "
    "os.execv(sys.argv[1], sys.argv[1:])"
)


class Browser:
    def __init__(self, profile: Path) -> None:
        flags = [*_FLAGS, f"--user-data-dir={profile}"] + ["--no-sandbox"] * (os.geteuid() == 0)
        self._process = subprocess.Popen(
            [sys.executable, "-c", _LAUNCH, EXECUTABLE, *flags, "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        self._buffer, self._count, self._session, self._events = b"", 0, {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")
        self.resize(1100)

    def _receive(self) -> dict:
        while b"\0" not in self._buffer:
            ready = select.select([self._process.stdout], [], [], 180)[0]
            chunk = self._process.stdout.read(1 << 20) if ready else b""
            if not chunk:
                raise RuntimeError("The browser stopped answering.")
            self._buffer += chunk
        message, self._buffer = self._buffer.split(b"\0", 1)
        return json.loads(message)

    def call(self, method: str, **params) -> dict:
        self._count += 1
        command = {"id": self._count, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        while (message := self._receive()).get("id") != self._count:
            self._events.append(message)
        if "error" in message:
            raise RuntimeError(message["error"])
        return message["result"]

    def resize(self, width: int) -> None:
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def load(self, page: Path) -> tuple[list[str], list[str]]:
        """Open a file. Returns the console's messages, and whatever else the page asked for."""
        self._events = []
        self.call("Page.navigate", url=page.as_uri())
        while not self._seen("Page.loadEventFired"):
            self._events.append(self._receive())
        self.evaluate("document.body.offsetHeight")
        console = self._seen(
            "Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown"
        )
        urls = [event["request"]["url"] for event in self._seen("Network.requestWillBeSent")]
        requests = [url for url in urls if url != page.as_uri() and not url.startswith("data:")]
        return [json.dumps(event) for event in console], requests

    def _seen(self, *methods: str) -> list[dict]:
        return [event["params"] for event in self._events if event.get("method") in methods]

    def evaluate(self, expression: str):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        return answer["result"]["value"]

    def close(self) -> None:
        """Chromium quits when its pipe closes."""
        try:
            self._process.communicate(timeout=20)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.communicate()
