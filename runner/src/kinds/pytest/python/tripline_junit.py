"""The project's own `--junitxml`. pytest makes each test's element, and tripline writes the one file of the run."""

from __future__ import annotations

import os
from typing import Any
from xml.etree.ElementTree import Element

import pytest
from _pytest.junitxml import xml_key
from tripline_cases import SANDBOX

TEXT_EDGE = 32_000
# Tripline reads only so much of a results file. Once a process has sent this many characters, it keeps texts short.
MOST_TEXT = 32_000_000
SHORT_TEXT_EDGE = 500


def without_middle(text: str, edge: int) -> str:
    return text if len(text) <= 2 * edge else f"{text[:edge]}\n[…]\n{text[-edge:]}"


def request(config: pytest.Config, path: str, suite_name: str, prefix: str | None) -> dict[str, str]:
    return {"path": path, "suite_name": str(suite_name), "prefix": prefix or "", "root": str(config.rootpath)}


def early_request(config: pytest.Config) -> dict[str, str] | None:
    """The file that the command line or `addopts` asks for."""
    options = config.known_args_namespace
    if not getattr(options, "xmlpath", None):
        return None
    path = os.path.abspath(os.path.expanduser(os.path.expandvars(options.xmlpath)))
    return request(config, path, config.getini("junit_suite_name"), options.junitprefix)


def redirect_file(config: pytest.Config) -> dict[str, str] | None:
    """Has pytest write into the sandbox, where a hook that reads the file finds one. Returns what was asked for."""
    xml = config.stash.get(xml_key, None)
    if xml is None:
        return None
    asked = request(config, xml.logfile, xml.suite_name, xml.prefix)
    xml.logfile = config.option.xmlpath = os.path.join(SANDBOX, "junit.xml")
    return asked


class JunitElements:
    """Takes from pytest's own writer what it has made for the running test."""

    def __init__(self, config: pytest.Config | None) -> None:
        self.xml: Any = config.stash.get(xml_key, None) if config else None
        self.elements_before = 0
        self.properties_taken = 0
        self.text_sent = 0

    def begin_test(self) -> None:
        if self.xml:
            self.elements_before = len(self.xml.node_reporters_ordered)

    def take(self) -> dict[str, object]:
        if not self.xml:
            return {}
        reporters = self.xml.node_reporters_ordered[self.elements_before :]
        properties = self.xml.global_properties[self.properties_taken :]
        self.properties_taken += len(properties)
        return {
            "junit_elements": [self.as_json(reporter.to_xml()) for reporter in reporters],
            "suite_properties": [[str(name), self.bounded(value)] for name, value in properties],
        }

    def as_json(self, element: Element) -> dict[str, object]:
        return {
            "name": str(element.tag),
            "attributes": [[str(name), self.bounded(value)] for name, value in element.attrib.items()],
            "text": self.bounded(element.text or ""),
            "children": [self.as_json(child) for child in element],
        }

    def bounded(self, value: object) -> str:
        text = without_middle(str(value), TEXT_EDGE if self.text_sent < MOST_TEXT else SHORT_TEXT_EDGE)
        self.text_sent += len(text)
        return text
