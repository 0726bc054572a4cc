"""Chromium and Firefox behind one small interface. Playwright cannot drive the Firefox that a system installs."""

import contextlib
import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")


class Chromium:
    def __init__(self, page):
        self.page, self.run = page, page.evaluate
        self.point, self.click, self.press = page.mouse.move, page.mouse.click, page.keyboard.press

    def open(self, path, width):
        self.page.set_viewport_size({"width": width, "height": 800})
        self.page.goto("about:blank")
        self.page.goto(path.as_uri())


@contextlib.contextmanager
def chromium(dark=False, scripts=True):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=_program("chromium")) as browser:
        scheme = "dark" if dark else "light"
        context = browser.new_context(offline=True, color_scheme=scheme, java_script_enabled=scripts)
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        yield Chromium(context.new_page())


class Firefox:
    """Through WebDriver BiDi."""

    def __init__(self, socket):
        self.socket = socket
        self._ask("session.new", capabilities={})
        self.context = self._ask("browsingContext.create", type="tab")["context"]

    def _ask(self, method, **params):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        answer = json.loads(self.socket.recv(60))
        assert answer["type"] == "success", answer
        return answer["result"]

    def open(self, path, width):
        self._ask("browsingContext.setViewport", context=self.context, viewport={"width": width, "height": 800})
        for url in ("about:blank", path.as_uri()):
            self._ask("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def run(self, code):
        expression = f"Promise.resolve((0, eval)({json.dumps(code)})).then(value => JSON.stringify(value ?? null))"
        found = self._ask("script.evaluate", expression=expression, target={"context": self.context}, awaitPromise=True)
        assert found["type"] == "success", found
        return json.loads(found["result"]["value"])

    def _act(self, kind, *actions):
        self._ask(
            "input.performActions", context=self.context, actions=[{"type": kind, "id": kind, "actions": actions}]
        )

    def point(self, x, y):
        self._act("pointer", {"type": "pointerMove", "x": round(x), "y": round(y)})

    def click(self, x, y):
        self.point(x, y)
        self._act("pointer", {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0})

    def press(self, key):
        value = {"Enter": "\ue007", "Escape": "\ue00c", "Tab": "\ue004"}[key]
        self._act("key", {"type": "keyDown", "value": value}, {"type": "keyUp", "value": value})


@contextlib.contextmanager
def firefox(dark=False):
    from websockets.sync.client import connect

    program = _program("firefox", "firefox-esr")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        settings = {"layout.css.prefers-color-scheme.content-override": int(not dark), "ui.useOverlayScrollbars": 1}
        # It would otherwise look for updates and lists as it starts.
        settings |= {"network.dns.disabled": "true", "network.proxy.type": 0}
        Path(profile, "user.js").write_text("".join(f'user_pref("{k}", {v});\n' for k, v in settings.items()))
        command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
            try:
                address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
                with connect(f"{address}/session", max_size=None, proxy=None) as socket:
                    yield Firefox(socket)
            finally:
                process.terminate()
