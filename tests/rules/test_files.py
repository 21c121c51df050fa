"""Runs every `*.test` file under tests/. `NIRSAT_BLESS=1 pytest tests/rules` rewrites what they expect.

A test file has a description, `--- NAME` sections that become files, and then `$ nirsat ...` commands,
each followed by what it prints and, unless that is 0, by its exit status. In what is expected,
`...` stands for any text within a line. It belongs wherever the inputs that the checker draws would show.
A command may end in `| grep PATTERN`.
"""

import os
import re
import shlex

import pytest
from click.testing import CliRunner
from support import ROOT

from nirsat.cli import commands

FILES = sorted((ROOT / "tests").rglob("*.test"))
STATISTICS = re.compile(r"^\d+ of \d+ inputs were defined.*(\n([AB]:|   ) .*)*$", re.MULTILINE)


def output_of(command):
    arguments, is_filtered, pattern = command.partition(" | grep ")
    result = CliRunner().invoke(commands, shlex.split(arguments), catch_exceptions=False)
    output = result.output
    if is_filtered:
        lines = result.stdout.splitlines(keepends=True)
        output = result.stderr + "".join(line for line in lines if re.search(shlex.split(pattern)[0], line))
    return STATISTICS.sub("...", output) + (f"[exit {result.exit_code}]\n" if result.exit_code else "")


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(ROOT / "tests")))
def test_file(path, tmp_path, monkeypatch):
    text = path.read_text(encoding="utf-8")
    head = text[: text.index("\n$ nirsat ") + 1]
    _, *sections = re.split(r"^--- (\S+)\n", head, flags=re.MULTILINE)
    for name, content in zip(sections[::2], sections[1::2], strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content, encoding="utf-8")
    monkeypatch.chdir(tmp_path)

    actual = head
    _, *commands_and_outputs = re.split(r"^\$ nirsat (.*)\n?", text, flags=re.MULTILINE)
    for command, expected in zip(commands_and_outputs[::2], commands_and_outputs[1::2], strict=True):
        output = output_of(command)
        matches = re.fullmatch(".*".join(map(re.escape, expected.split("..."))), output)
        actual += f"$ nirsat {command}\n{expected if matches else output}"
    if os.environ.get("NIRSAT_BLESS"):
        path.write_text(actual, encoding="utf-8")
    else:
        assert actual == text
