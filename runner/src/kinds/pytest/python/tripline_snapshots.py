"""syrupy takes a snapshot for unused, and may delete it, by what its process has collected and run."""

from __future__ import annotations

import pytest


def spare_snapshots(config: pytest.Config) -> None:
    """For a process that runs no test."""
    if hasattr(config.option, "update_snapshots"):
        config.option.update_snapshots, config.option.warn_unused_snapshots = False, True


def narrow_snapshots(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Has a fork judge them as a process would that had collected only these."""
    if session := getattr(config, "_syrupy", None):
        session._collected_items = type(session._collected_items)()
        session.collect_items(items)
