"""Tripline's pytest plugin: lists tests, runs the ones that it is told to, and says what ran. Needs pytest 7.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
import tripline_coverage
from tripline_choice import Chooser, values_of_option
from tripline_details import ListingDetails, RunDetails
from tripline_run import Run
from tripline_snapshots import narrow_snapshots, spare_snapshots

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


class Start:
    """Hands a process its tests once pytest has collected them."""

    def __init__(self, chooser: Chooser, run: Run) -> None:
        self.chooser, self.run = chooser, run
        self.ways: set[Path] = set()

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        files = [Path(os.path.abspath(word)) for word in session.config.args]
        if pytest.version_tuple >= (8,) and all(file.is_file() for file in files):
            self.ways = {step for file in files for step in (file, *file.parents)}

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """pytest would look at all that lies beside the way to a file, drop it, and so make it the test's input."""
        is_beside = collection_path.parent in self.ways and collection_path not in self.ways
        return (is_beside and collection_path.name != "__init__.py") or None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo:
            return
        self.chooser.take(items)
        items.clear()
        words = config.invocation_params.args
        job = SERVER.serve(config, self.chooser) if SERVER else self.chooser.assign(words)
        if SERVER:
            narrow_snapshots(config, job.of_its_file)
            tripline_coverage.adopt(config)
        items[:] = job.items
        self.run.begin(job)


def pytest_addoption(parser: pytest.Parser) -> None:
    for name, does in {
        "list": "print the collected tests",
        "serve": "fork for each test that the standard input asks for",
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
        if "--tripline-list" in words:
            # Under `--no-cov`, a test with the mark `no_cover` would fail.
            options.cov_source = []
        if not parts:
            options.cov_fail_under = 0

    if "--tripline-list" in words:
        from tripline_listing import Listing

        PLUGINS.extend([Listing(early_config, PREFIX), ListingDetails(early_config, PREFIX)])
    elif parts:
        PLUGINS.append(tripline_coverage.Sum(options, parts, "--tripline-no-floor" not in words, PREFIX))
    else:
        chooser, run = Chooser(early_config), Run()
        PLUGINS.append(RunDetails(early_config, run.record))
        PLUGINS.extend([chooser, run, Start(chooser, run)])
        if has_coverage:
            PLUGINS.append(tripline_coverage.Part(run.record))
    if SERVER:
        early_config.pluginmanager.register(SERVER)
        # They are loaded, and a server's sandbox is copied for each test.
        for module in Path(__file__).parent.glob("**/tripline_*.py*"):
            module.unlink()
    yield


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("tripline_list") or config.getoption("tripline_sum"):
        spare_snapshots(config)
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
    if SERVER and SERVER.fork == os.getpid() and not outcome.excinfo:
        tripline_fork.leave(outcome.get_result())
