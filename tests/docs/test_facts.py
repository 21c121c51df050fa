"""What the manual says about the tree is so. `NIRSAT_BLESS=1` rewrites the lengths of rule files."""

import os
import re

import pytest
from support import ROOT

import nirsat

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def length_without_examples(path):
    paragraphs = path.read_text(encoding="utf-8").split("\n\n")
    kept = [each for each in paragraphs if not re.match(r"(//.*\n)*example ", each)]
    return len("\n\n".join(kept).splitlines())


def test_the_lengths_of_rule_files():
    def measured(row):
        files = re.findall(r"`(.*?)`", row[1])
        return f"| {row[1]} | {sum(length_without_examples(ROOT / name) for name in files)} |"

    page = ROOT / "docs" / "lowering.md"
    text = page.read_text(encoding="utf-8")
    actual, rows = re.subn(r"\| (`[^|]*\.rules`) \| \d+ \|", measured, text)
    if os.environ.get("NIRSAT_BLESS"):
        page.write_text(actual, encoding="utf-8")
    assert rows == 21
    assert actual == page.read_text(encoding="utf-8")


def test_the_public_api_is_listed():
    text = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    assert [name for name in nirsat.__all__ if not re.search(rf"`{name}[`(]", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```$|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        if not target.exists():
            broken.append(path)
        elif anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), flags=re.M)
            if anchor not in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]:
                broken.append(f"{path}#{anchor}")
    assert broken == []
