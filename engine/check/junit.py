"""Comparisons as the JUnit XML that CI servers show."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree

from nirsat.engine.check.comparisons import Comparison

_TAGS = {"no": "failure", "undecided": "skipped", "failed": "error", "error": "error"}
# XML has no way to write the others, and ElementTree would write them all the same.
_UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(title: str, comparisons: Sequence[Comparison]) -> bytes:
    root, tags = ElementTree.Element("testsuites"), Counter(_TAGS.get(each.verdict) for each in comparisons)
    suite = _add(
        root,
        "testsuite",
        name=title,
        tests=len(comparisons),
        failures=tags["failure"],
        errors=tags["error"],
        skipped=tags["skipped"],
        time=f"{sum(each.seconds for each in comparisons):.3f}",
    )
    for each in comparisons:
        case = _add(suite, "testcase", classname="nirsat.check", name=each.title, time=f"{each.seconds:.3f}")
        if each:
            told = _add(case, "system-out")
        else:
            told = _add(case, _TAGS[each.verdict], message=each.reason.partition("\n")[0])
        told.text = _writable(each.finding)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _add(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {key: _writable(str(x)) for key, x in attributes.items()})


def _writable(text: str) -> str:
    return _UNWRITABLE.sub("\ufffd", text)
