"""Writes one run of a test runner to the event log."""

from __future__ import annotations

import os
from json import dumps, load

# Tests may replace these with mocks while results are being written.
from os import getpid, write

VARIABLES = ("CONSORT_TEST_RECORD", "CONSORT_NODE_OPTION", "NODE_OPTIONS", "PATH", "PYTHONPATH")


class Run:
    def __init__(self, folder: str, runner: str) -> None:
        self.folder = folder
        self.pid = getpid()
        self.id = os.urandom(8).hex()
        self.count = 0
        with open(os.path.join(folder, "settings.json"), encoding="utf-8") as file:
            settings = load(file)
        self.keep_going: bool = settings["keepGoing"]
        self.only: dict[str, set[str]] = {}
        for test in settings["only"]:
            self.only.setdefault(os.path.realpath(test["file"]), set()).add(test["name"])
        self.log = os.open(os.path.join(folder, "events.jsonl"), os.O_WRONLY | os.O_APPEND)
        self.environment = {name: os.environ[name] for name in VARIABLES if name in os.environ}
        self.hide_hooks()
        self.write(event="start", runner=runner)

    @staticmethod
    def start(runner: str) -> Run | None:
        """Starts a run, unless this runner was itself started by a test."""
        folder = os.environ.get("CONSORT_TEST_RECORD")
        return Run(folder, runner) if folder else None

    def hide_hooks(self) -> None:
        """Gives tests, and the programs that they start, the user's own environment."""
        del os.environ["CONSORT_TEST_RECORD"]
        option = os.environ.pop("CONSORT_NODE_OPTION", "")
        values = {"NODE_OPTIONS": os.environ.get("NODE_OPTIONS", "").replace(option, "").strip()}
        for name in ("PATH", "PYTHONPATH"):
            entries = os.environ.get(name, "").split(":")
            values[name] = ":".join(entry for entry in entries if not entry.startswith(self.folder + "/"))
        for name, value in values.items():
            if value:
                os.environ[name] = value
            else:
                os.environ.pop(name, None)

    def write(self, **fields: object) -> None:
        # A test that forks leaves a second copy of the runner.
        if getpid() == self.pid:
            write(self.log, (dumps({"run": self.id, **fields}) + "\n").encode(errors="replace"))

    def selects(self, file: str, name: str) -> bool:
        return not self.only or name in self.only.get(os.path.realpath(file), ())

    def test(self, file: str, name: str, result: str, message: str = "", subtests: tuple[int, ...] = ()) -> None:
        """`subtests` are the numbers of those that failed."""
        self.count += 1
        name = printable(name)
        self.write(event="test", file=file, name=name, result=result, message=printable(message), subtests=subtests)

    def problem(self, message: str) -> None:
        self.write(event="problem", message=printable(message))

    def end(self, status: int) -> int:
        """Reports the runner's exit status, and returns the one to exit with."""
        self.write(event="end", status=status, tests=self.count)
        os.environ.update(self.environment)
        if status == 0 or not self.keep_going:
            return status
        os.close(os.open(os.path.join(self.folder, "masked"), os.O_WRONLY | os.O_CREAT, 0o600))
        return 0


def printable(text: str) -> str:
    """Lone surrogates are not valid in the log."""
    return text[:20_000].encode(errors="backslashreplace").decode()
