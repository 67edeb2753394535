"""Records unittest, and Django's runner, which is built on it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from .record import Run

NO_TESTS = 5


class Session:
    """From the start of a runner to its end. Loading the tests is part of it."""

    current: Session | None = None

    def __init__(self, run: Run) -> None:
        self.run = run
        self.in_suite = False
        self.ran_suite = False
        self.failures: list[str] = []
        self.subtests: list[bool] = []
        self.result: str | None = None
        self.test: Any = None

    def run_suite(self, suite: Any, result: Any, call: Callable[[], Any]) -> Any:
        if self.run.only:
            self.select(suite)
        if self.run.keep_going:
            result.failfast = False
            if hasattr(suite, "failfast"):
                suite.failfast = False
        self.listen(result)
        self.in_suite = True
        returned = call()
        self.in_suite = False
        self.ran_suite = True
        if result.shouldStop:
            self.run.problem("unittest stopped before its last test")
        return returned

    def select(self, suite: Any) -> None:
        kept = []
        for test in suite._tests:
            if hasattr(test, "_tests"):
                self.select(test)
                kept.append(test)
            elif is_load_failure(test) or self.run.selects(*identify(test)):
                kept.append(test)
        suite._tests = kept

    def listen(self, result: Any) -> None:
        def after(method: str, listener: Callable[..., None]) -> None:
            original = getattr(result, method, None)
            if original is None:
                return

            def both(*args: Any, **kwargs: Any) -> Any:
                returned = original(*args, **kwargs)
                listener(*args, *kwargs.values())
                return returned

            setattr(result, method, both)

        def failed(test: Any, error: Any) -> None:
            self.fail(test, describe(error))

        def subtest_ended(test: Any, subtest: Any, error: Any) -> None:
            self.subtests.append(error is None)
            if error is not None:
                self.fail(test, f"{subtest}\n{describe(error)}")

        after("startTest", self.start_test)
        after("stopTest", self.stop_test)
        after("addSuccess", lambda test: self.note(test, "passed"))
        after("addSkip", lambda test, reason: self.note(test, "skipped"))
        after("addExpectedFailure", lambda test, error: self.note(test, "skipped"))
        after("addUnexpectedSuccess", lambda test: self.fail(test, "It passed, but is marked as an expected failure."))
        after("addFailure", failed)
        after("addError", failed)
        after("addSubTest", subtest_ended)

    def start_test(self, test: Any) -> None:
        self.test = test

    def note(self, test: Any, result: str) -> None:
        if hasattr(test, "test_case"):
            # One skipped subtest keeps unittest from reporting the test's success.
            self.result = self.result or "passed"
        elif self.test is not None:
            self.result = result
        elif hasattr(test, "_testMethodName"):
            self.run.test(*identify(test), result)

    def fail(self, test: Any, message: str) -> None:
        if is_load_failure(test):
            self.run.problem(f"{test._testMethodName} did not load: {message.strip().splitlines()[-1]}")
        elif self.test is None:
            self.run.problem(f"{test} failed: {message}")
        else:
            self.failures.append(message)

    def stop_test(self, test: Any) -> None:
        if self.failures:
            failed = tuple(number for number, passed in enumerate(self.subtests, 1) if not passed)
            self.run.test(*identify(test), "failed", "\n".join(self.failures), failed)
        elif self.result:
            self.run.test(*identify(test), self.result)
        self.failures = []
        self.subtests = []
        self.result = None
        self.test = None

    def end(self, status: int) -> int:
        if self.in_suite:
            self.run.problem("unittest exited in the middle of a test")
        return self.run.end(0 if status == NO_TESTS and self.run.only and not self.run.count else status)


def is_load_failure(test: Any) -> bool:
    return type(test).__name__ == "_FailedTest"


def identify(test: Any) -> tuple[str, str]:
    if hasattr(test, "_dt_test"):
        return test._dt_test.filename or "", test.id()
    module = type(test).__module__
    name: str = test.id()
    if module.startswith("unittest."):
        return "", name
    if name.startswith(module + "."):
        name = name[len(module) + 1 :]
    return getattr(sys.modules.get(module), "__file__", None) or "", name


def describe(error: Any) -> str:
    import traceback

    kind, value, trace = error
    message = "".join(traceback.format_exception_only(kind, value)).strip()
    if kind is ImportError and message.count("\n") > 1:
        return message
    frames = [
        f"at {frame.f_code.co_filename}:{line} in {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(trace)
        if "__unittest" not in frame.f_globals
    ]
    return "\n".join([message[:1000], *frames[::-1][:5]])


def record(owner: Any, method: str, finish: Callable[[Session, Any], Any]) -> None:
    """Makes a call of this method a session, unless one is open."""
    original = getattr(owner, method)

    @functools.wraps(original)
    def recorded(*args: Any, **kwargs: Any) -> Any:
        run = Run.start("unittest")
        if run is None:
            return original(*args, **kwargs)
        session = Session.current = Session(run)
        try:
            returned = original(*args, **kwargs)
        except SystemExit as stop:
            if not session.ran_suite or not isinstance(stop.code, int):
                raise
            sys.exit(session.end(int(stop.code)))
        except Exception:
            run.problem(f"unittest stopped: {describe(sys.exc_info())}")
            raise
        finally:
            Session.current = None
        return finish(session, returned)

    setattr(owner, method, recorded)


def patch_unittest(unittest: Any) -> None:
    def leave_status_to_caller(session: Session, returned: Any) -> Any:
        session.end(0)
        return returned

    record(unittest.TestProgram, "__init__", leave_status_to_caller)
    record(unittest.TextTestRunner, "run", leave_status_to_caller)
    call = unittest.BaseTestSuite.__call__

    def call_suite(suite: Any, result: Any, *args: Any, **kwargs: Any) -> Any:
        session = Session.current
        if session is None or session.in_suite:
            return call(suite, result, *args, **kwargs)
        return session.run_suite(suite, result, lambda: call(suite, result, *args, **kwargs))

    unittest.BaseTestSuite.__call__ = call_suite


def patch_django(runner: Any) -> None:
    def count_of_failures(session: Session, failures: int) -> int:
        return failures if session.end(1 if failures else 0) else 0

    record(runner.DiscoverRunner, "run_tests", count_of_failures)
