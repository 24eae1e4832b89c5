"""syrupy takes a snapshot for unused, and may delete it, by what its process has collected and run."""

from __future__ import annotations

import pytest


def spare_snapshots(config: pytest.Config) -> None:
    """For a process that runs no test."""
    if hasattr(config.option, "update_snapshots"):
        config.option.update_snapshots, config.option.warn_unused_snapshots = False, True


def updates_snapshots(config: pytest.Config) -> bool:
    """They are written only as the process ends, so a later test's crash would lose those of a test that passed."""
    return bool(getattr(config.option, "update_snapshots", False))


def forget_snapshots(config: pytest.Config) -> None:
    """For a process that has collected more tests than it may come to run."""
    if session := getattr(config, "_syrupy", None):
        session._collected_items = type(session._collected_items)()
        session._selected_items = type(session._selected_items)()


def add_to_snapshots(config: pytest.Config, of_file: list[pytest.Item], to_run: list[pytest.Item]) -> None:
    """Has them judged as in a process that was given this file too, and that chose these of its tests."""
    if session := getattr(config, "_syrupy", None):
        if of_file and of_file[0] not in session._collected_items:
            session.collect_items(of_file)
        session.select_items(to_run)
