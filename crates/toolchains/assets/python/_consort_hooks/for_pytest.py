"""A pytest plugin. Under xdist it runs in the controller, which receives every worker's reports."""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import Any

from .record import Run

TESTS_FAILED = 1
NO_TESTS = 5
# pytest gives paths relative to where it started, and tests may leave there.
START = os.getcwd()


def patch_config(module: Any) -> None:
    # PYTEST_PLUGINS would make pytest fail wherever a script replaces PYTHONPATH.
    get_config = module.get_config

    def get_config_with_plugin(*args: Any, **kwargs: Any) -> Any:
        config = get_config(*args, **kwargs)
        run = Run.start("pytest")
        if run:
            module.hookimpl(hookwrapper=True, tryfirst=True)(Plugin.pytest_cmdline_main)
            module.hookimpl(trylast=True)(Plugin.pytest_collection_modifyitems)
            module.hookimpl(optionalhook=True)(Plugin.pytest_xdist_node_collection_finished)
            config.pluginmanager.register(Plugin(run), "consort")
        return config

    module.get_config = get_config_with_plugin


def keep_going(config: Any) -> None:
    if getattr(config.option, "maxfail", 0) and hasattr(config, "invocation_params"):
        # xdist's workers parse the arguments again.
        given = config.invocation_params
        arguments = list(given.args)
        arguments.insert(arguments.index("--") if "--" in arguments else len(arguments), "--maxfail=0")
        config.invocation_params = type(given)(args=arguments, plugins=given.plugins, dir=given.dir)
    config.option.maxfail = 0
    config.option.stepwise = False


class Plugin:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.root = ""
        self.session: Any = None
        self.files: dict[str, str] = {}
        self.expected = 0
        self.failed_reports = 0
        self.reports: dict[tuple[str, object], list[Any]] = {}

    def pytest_cmdline_main(self, config: Any) -> Generator[None, Any, None]:
        self.root = str(getattr(config, "rootpath", None) or config.rootdir)
        if self.run.keep_going:
            keep_going(config)
        if self.run.only:
            # A few tests cannot reach the whole suite's coverage.
            for name, plugin in config.pluginmanager.list_name_plugin():
                if name == "_cov" and plugin:
                    plugin.options.cov_fail_under = 0
        outcome = yield
        if outcome.excinfo:
            self.run.problem(f"pytest stopped: {outcome.excinfo[1]!r}")
            return
        status = int(outcome.get_result() or 0)
        if status == NO_TESTS and self.run.only:
            status = 0
        if self.session and not config.option.collectonly:
            self.check_whole()
        if status not in (0, TESTS_FAILED):
            self.run.problem("pytest found no tests" if status == NO_TESTS else f"pytest exited with status {status}")
        outcome.force_result(self.run.end(status))

    def check_whole(self) -> None:
        if self.run.count < self.expected:
            self.run.problem(f"pytest stopped after {self.run.count} of {self.expected} tests")
        if self.session.testsfailed > self.failed_reports:
            self.run.problem("a pytest plugin failed the run, as pytest-cov does when coverage is too low")

    def pytest_sessionstart(self, session: Any) -> None:
        self.session = session

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        for item in items:
            # A test outside pytest's root folder has no usable path in its id.
            self.files[item.nodeid] = str(getattr(item, "path", None) or item.fspath)
        items[:] = [item for item in items if self.run.selects(*self.identify(item.nodeid))]

    def pytest_collection_finish(self, session: Any) -> None:
        self.expected = len(session.items)

    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self.expected = len(ids)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.failed_reports += 1
            self.run.problem(f"{report.nodeid or 'the tests'} did not load: {describe(report)}")

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        self.run.problem(f"pytest was stopped: {excinfo.exconly()}")

    def pytest_internalerror(self, excinfo: Any) -> None:
        self.run.problem(f"pytest crashed: {excinfo.exconly()}")

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            self.failed_reports += 1
        key = (report.nodeid, getattr(report, "node", None))
        if report.outcome == "rerun":
            self.reports.pop(key, None)
            return
        self.reports.setdefault(key, []).append(report)
        # xdist reports a test that crashed its worker in a phase named "???".
        if report.when not in ("setup", "call"):
            self.finish_test(report.nodeid, self.reports.pop(key))

    def finish_test(self, nodeid: str, reports: list[Any]) -> None:
        file, name = self.identify(nodeid)
        failures = [describe(report) for report in reports if report.failed]
        calls = [report for report in reports if report.when == "call" and not hasattr(report, "context")]
        if failures:
            subtests = [report for report in reports if hasattr(report, "context")]
            failed = tuple(number for number, report in enumerate(subtests, 1) if report.failed)
            self.run.test(file, name, "failed", "\n".join(failures), failed)
        elif calls and calls[-1].passed and not hasattr(calls[-1], "wasxfail"):
            self.run.test(file, name, "passed")
        elif calls or any(report.skipped for report in reports):
            self.run.test(file, name, "skipped")

    def identify(self, nodeid: str) -> tuple[str, str]:
        path, _, name = nodeid.partition("::")
        return self.files.get(nodeid) or os.path.join(self.root, path), name


def describe(report: Any) -> str:
    """The error, then the innermost frames. pytest's own text starts with the test's whole source."""
    text = str(report.longreprtext)
    lines = text.splitlines()
    errors = [line[1:].strip() for line in lines if line.startswith("E  ")]
    if not errors:
        return text
    entries = getattr(getattr(report.longrepr, "reprtraceback", None), "reprentries", [])
    places = [entry.reprfileloc for entry in entries if getattr(entry, "reprfileloc", None)]
    frames = [f"at {os.path.join(START, place.path)}:{place.lineno}" for place in reversed(places)]
    heading = [report.head_line] if hasattr(report, "context") else []
    return "\n".join(heading + errors[:20] + frames[:5])
