"""Tripline's pytest plugin: lists tests, runs the ones that it is told to, and says what ran. Needs pytest 7.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import io
import os
import posix
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
import tripline_coverage
from tripline_choice import Chooser, values_of_option
from tripline_details import ListingDetails, RunDetails
from tripline_loop import JobSource, Loop
from tripline_nodes import put_in_pytests_order
from tripline_run import Run
from tripline_snapshots import spare_snapshots
from tripline_terminal import Terminal

# These were set to start this process. The tests' own children need not see them.
_, _, _inherited = os.environ.pop("PYTHONPATH", "").partition(os.pathsep)
if _inherited:
    os.environ["PYTHONPATH"] = _inherited
os.environ.pop("PYTHONHASHSEED", None)
if _seed := os.environ.pop("TRIPLINE_PYTEST_SEED", ""):
    os.environ["PYTHONHASHSEED"] = _seed
# Starts each line for tripline, so that no test's output is taken for one.
PREFIX = os.environ.pop("TRIPLINE_PYTEST_PREFIX", "")
PLUGINS: list[object] = []
SERVER = None
if "--tripline-serve" in sys.argv:
    import tripline_fork

    SERVER = tripline_fork.Server()


def pytest_addoption(parser: pytest.Parser) -> None:
    for name, does in {
        "list": "print the collected tests",
        "lines": "print their lines too",
        "serve": "run the tests that the standard input asks for",
        "cases": "report each test apart",
        "no-floor": "apply no floor to the coverage",
    }.items():
        parser.addoption(f"--tripline-{name}", action="store_true", help=f"for tripline: {does}")
    for name, does in {
        "file": "run only tests of this file",
        "test": "run only this listed test",
        "function": "expect this many cases of a function",
        "lookalike": "say whether this file would be ignored",
        "sum": "run no test, and report the coverage in this file of parts",
    }.items():
        parser.addoption(f"--tripline-{name}", action="append", help=f"for tripline: {does}")


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, Any, None]:
    options, words = early_config.known_args_namespace, early_config.invocation_params.args
    has_coverage = tripline_coverage.is_asked_for(options)
    parts = values_of_option(words, "--tripline-sum")
    if has_coverage:
        if "--tripline-list" in words and not SERVER:
            # Under `--no-cov`, a test with the mark `no_cover` would fail.
            options.cov_source = []
        if not parts:
            options.cov_fail_under = 0

    if "--tripline-list" in words:
        from tripline_listing import Listing

        details = ListingDetails(early_config, PREFIX)
        listing = Listing(early_config, PREFIX, details.say_warnings)
        PLUGINS.extend([listing, details])
        if SERVER:
            SERVER.finish_listing = listing.finish_early
    if parts:
        PLUGINS.append(tripline_coverage.Sum(options, parts, "--tripline-no-floor" not in words, PREFIX))
    elif SERVER or "--tripline-list" not in words:
        chooser, run = Chooser(early_config), Run()
        source = JobSource(chooser, run, SERVER)
        PLUGINS.append(RunDetails(early_config, run.record))
        PLUGINS.extend([chooser, run, source, Loop(source), Terminal(early_config)])
        if has_coverage:
            PLUGINS.append(tripline_coverage.Part(run.record))
    if SERVER:
        early_config.pluginmanager.register(SERVER)
        # They are loaded, and a server's sandbox is copied for each fork.
        for module in Path(__file__).parent.glob("**/tripline_*.py*"):
            module.unlink()
    yield


def pytest_configure(config: pytest.Config) -> None:
    if (config.getoption("tripline_list") and not SERVER) or config.getoption("tripline_sum"):
        spare_snapshots(config)
    put_in_pytests_order(config)
    # After every conftest.py that is known by now, so that these wrap its hooks.
    while PLUGINS:
        config.pluginmanager.register(PLUGINS.pop(0))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, None]:
    if hasattr(config.option, "numprocesses"):
        config.option.numprocesses, config.option.dist = 0, "no"
    if config.getoption("tripline_sum"):
        # It would report that nothing failed.
        config.option.xmlpath = None
    if config.getoption("capture", None) == "no" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    outcome = yield
    if SERVER and SERVER.fork == posix.getpid() and not outcome.excinfo:
        tripline_fork.leave(outcome.get_result())
