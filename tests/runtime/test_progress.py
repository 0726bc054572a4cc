"""A long wait says what is being done, where someone is watching, and leaves nothing behind."""

import io
import time

import nbformat
import pytest
from nbclient import NotebookClient

from diagnostics.runtime import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "patience", "is_shown"), [(Terminal, 0, True), (Terminal, 60, False), (io.StringIO, 0, False)]
)
def test_one_long_step_is_shown_on_a_terminal(monkeypatch, stream, patience, is_shown):
    monkeypatch.setattr("sys.stderr", stream := stream())
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", patience)
    with progress.doing("Mending"):
        for _ in progress.track([0], "Fitting"):
            deadline = time.monotonic() + (30 if is_shown else 0.05)
            while "Mending: Fitting (1 of 1)" not in stream.getvalue() and time.monotonic() < deadline:
                time.sleep(0.01)
    said = stream.getvalue()
    assert ("Mending: Fitting (1 of 1)" in said and said.endswith("\r\x1b[K")) if is_shown else not said


def test_in_a_notebook():
    code = "import time\nfrom diagnostics.runtime import progress\nprogress.PATIENCE_SECONDS = 0\n"
    code += "with progress.doing('Mending'):\n    time.sleep(1)"
    seen = []

    class Client(NotebookClient):
        def process_message(self, message, *rest):
            seen.append(message["content"].get("data", {}).get("text/plain"))
            return super().process_message(message, *rest)

    book = Client(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])).execute()
    assert "0 s. Mending" in seen and [each["data"]["text/plain"] for each in book.cells[0].outputs] == [""]
