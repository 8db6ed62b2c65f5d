"""Tells the helper when each test begins and ends, and reports what it says."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Generator
from typing import Any

import pytest

from .common import LATE_MARKER, has_options
from .helper import CannotMeasure, Helper
from .names import as_text, name_of, name_of_fixture

# The name of a test's property in pytest's reports, by its key in the helper's result.
PROPERTIES = {"mib": "vram_mib", "baseline_mib": "vram_baseline_mib", "budget_mib": "vram_budget_mib"}


class Measuring:
    """The hooks of a run that is measured. If `helper` is an error, each test that should be measured fails with it."""

    def __init__(self, config: pytest.Config, helper: Helper | CannotMeasure) -> None:
        options = config.known_args_namespace
        self.config, self.helper = config, helper
        self.measures_all = has_options(options)
        self.is_a_gate = options.vram_baseline is not None and not options.vram_update
        self.is_in_a_test = False
        # The test that is running, for which shared fixtures are made.
        self.test: pytest.Item
        # The results of the shared fixtures that have been made since the last report.
        self.new_fixtures: list[dict[str, Any]] = []
        # The reasons why the shared fixtures that were made for the current test fail it.
        self.fixture_failures: list[str] = []
        # The worst result of each shared fixture, by its name. There can be several, since each worker of xdist makes one.
        self.fixtures: dict[str, dict[str, Any]] = {}
        # The helper's answer for the test that has just run.
        self.answer: dict[str, Any] | CannotMeasure | None = None
        # For each test: whether an update may record it, and the helper's answer. One that is run again keeps its last.
        self.results: dict[str, tuple[bool, dict[str, Any]]] = {}
        # The tests of which any part has failed, such as a subtest or a teardown.
        self.failed: set[str] = set()
        self.summary = ""
        if isinstance(helper, Helper):
            baseline = options.vram_baseline
            path = None if baseline is None else os.path.join(config.invocation_params.dir, baseline)
            folder = as_text(str(config.rootpath))
            helper.ask("open", baseline=path, update=options.vram_update, tolerance=options.vram_tolerance, folder=folder)

    def ask(self, request: str, **details: Any) -> dict[str, Any]:
        if isinstance(self.helper, CannotMeasure):
            raise CannotMeasure(str(self.helper))
        return self.helper.ask(request, **details)

    def tell(self, request: str, **details: Any) -> dict[str, Any]:
        """Like `ask`, but an error waits for the test's end: a test that is skipped needs no GPU."""
        try:
            return self.ask(request, **details)
        except CannotMeasure as cause:
            self.helper = cause
            return {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> None:
        self.tell("ready")
        if self.measures_all and isinstance(self.helper, CannotMeasure) and not hasattr(self.config, "workerinput"):
            pytest.exit(f"minvram: {self.helper}", pytest.ExitCode.USAGE_ERROR)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self.is_in_a_test = self.measures_all or has_a_budget(item)
        self.test, self.fixture_failures = item, []
        if self.is_in_a_test:
            free_leftovers(self.tell("begin"))
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, None]:
        """A fixture that tests share is made in whichever comes first, and so gets a figure of its own."""
        if not self.is_in_a_test or fixturedef.scope == "function":
            yield
            return
        free_leftovers(self.tell("begin_fixture"))
        error = (yield).excinfo
        name = name_of_fixture(fixturedef, request, self.test)
        reply = self.tell("end_fixture", fixture=name, has_a_budget=has_a_budget(self.test))
        free_leftovers(reply)
        result = reply.get("result")
        # One that fails or skips has no figure, unless it skips after running out of memory.
        if result and (error is None or (result["refusals"] and isinstance(error[1], pytest.skip.Exception))):
            self.new_fixtures.append(result)
            self.fixture_failures += filter(None, [result["failure"]])

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        yield
        if self.is_in_a_test:
            self.is_in_a_test = False
            try:
                self.answer = self.ask("end", test=name_of(item), budget=budget_of(item))
            except CannotMeasure as cause:
                self.answer = cause
        elif item.get_closest_marker("vram"):
            self.answer = CannotMeasure(LATE_MARKER)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: Any) -> Generator[None, Any, None]:
        """Fails the test if the helper says so, and adds its figures to its report."""
        answer, self.answer = self.answer, None
        result = answer if isinstance(answer, dict) else {}
        verdict = f"minvram could not measure this test: {answer}" if isinstance(answer, Exception) else result.get("failure")
        if call.when == "call":
            verdict = "\n".join(filter(None, [*self.fixture_failures, verdict]))
        # A test's own failure comes first. One that skips itself after running out of memory is still gated.
        gave_up = result.get("refusals") and call.excinfo is not None and call.excinfo.errisinstance(pytest.skip.Exception)
        failure = verdict if call.excinfo is None or gave_up else None
        if failure:
            call.excinfo = pytest.CallInfo.from_call(lambda: pytest.fail(failure, pytrace=False), "call").excinfo
        if result:
            kept = [pair for pair in item.user_properties if pair[0] not in PROPERTIES.values()]
            item.user_properties[:] = kept + [(name, result[key]) for key, name in PROPERTIES.items() if result[key] is not None]
        report = (yield).get_result()
        if failure and hasattr(report, "wasxfail") and str(call.excinfo.value) == failure:
            # This is not the failure that its xfail marker expects.
            report.outcome = "failed"
            del report.wasxfail
        # xdist carries a report's attributes to its controller.
        if self.new_fixtures:
            report.minvram_fixtures, self.new_fixtures = self.new_fixtures, []
        if result:
            report.minvram = result
            report.minvram_gave_up = bool(gave_up and report.skipped)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if result := getattr(report, "minvram", None):
            self.results[report.nodeid] = (report.passed or getattr(report, "minvram_gave_up", False), result)
        for fixture in getattr(report, "minvram_fixtures", []):
            earlier = self.fixtures.get(fixture["test"], fixture)
            self.fixtures[fixture["test"]] = max(earlier, fixture, key=severity)
        if report.failed:
            self.failed.add(report.nodeid)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Gives the helper all results, for its summary and any update. Under xdist, only the controller does that."""
        is_green = session.exitstatus == pytest.ExitCode.OK
        if hasattr(self.config, "workerinput") or not (self.results or self.fixtures or (self.is_a_gate and is_green)):
            return
        passed = list(self.fixtures.values())
        others: list[dict[str, Any]] = []
        for test, (has_passed, result) in self.results.items():
            (passed if has_passed and test not in self.failed else others).append(result)
        try:
            reply = self.ask("finish", passed=passed, others=others, is_green=is_green)
            self.summary = reply["summary"]
            if reply["is_red"]:
                session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
        except CannotMeasure as cause:
            self.summary = f"minvram: {cause}"
            session.exitstatus = session.exitstatus or pytest.ExitCode.INTERNAL_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.summary or self.measures_all:
            terminalreporter.section("GPU memory")
            terminalreporter.line(self.summary or "No test was measured.")


def free_leftovers(reply: dict[str, Any]) -> None:
    """Frees garbage and caches, so that earlier tests cannot change this one's figure. `reply` is the helper's."""
    # This resets the collector's counts, so that it runs at the same points within the test every time.
    gc.collect(1)
    # Before the first request for GPU memory there is no cache, and asking about one would start CUDA.
    if not reply.get("has_seen_requests"):
        return
    # A block that comes out of a cache is not seen, unless it is a tensor of PyTorch's.
    if cupy := sys.modules.get("cupy"):
        pool = cupy.get_default_memory_pool()
        if pool.used_bytes():
            gc.collect()
        pool.free_all_blocks()
    if (torch := sys.modules.get("torch")) and not reply["has_seen_tensors"]:
        torch.cuda.empty_cache()


def severity(result: dict[str, Any]) -> tuple[bool, int, int]:
    """Ranks results: a failure is worst, then more refusals of memory, then more memory."""
    return bool(result["failure"]), len(result["refusals"]), result["mib"]


def has_a_budget(item: pytest.Item) -> bool:
    return item.get_closest_marker("vram") is not None


def budget_of(item: pytest.Item) -> str | None:
    """The size in the test's marker, if it has one."""
    marker = item.get_closest_marker("vram")
    if marker is None:
        return None
    sizes = [*marker.args, *marker.kwargs.values()]
    if len(sizes) != 1 or set(marker.kwargs) - {"size"}:
        raise CannotMeasure('its marker needs one size, as in @pytest.mark.vram("2GiB")')
    return as_text(str(sizes[0]))
