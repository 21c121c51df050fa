"""Runs what README.md and docs/*.md show. `NIRSAT_BLESS=1 pytest tests/docs` rewrites outputs that differ.

The blocks of a page run in order, in one folder that starts with a copy of examples/:

    ```console       each `$ ` line runs in bash and must print what follows it, then `[exit N]` unless N is 0
    ```pycon         a doctest
    ```python        runs
    ```rules         must load as a rule file
    ```ANY file=NAME becomes the file NAME

In an output, `...` stands for any text. Other blocks, such as `sh`, do not run.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

from nirsat.engine.lower.options import Options
from nirsat.engine.lower.pipeline import Lowerer

PAGES = [page for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))) if page.is_file()]
BLOCK = re.compile(r"^```(\w*)(?: file=(\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
MISSING = re.compile(
    r"to read .*, install .*|.* needs the extra .*|.*Vulkan.*\(Debian: .*|spirv-val: command not found"
    r"|cannot run spirv-opt: .*"
)


def run_command(match):
    """The command with its output: as the page has it, if that fits what it printed."""
    command, shown = match.groups()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1"},
        encoding="utf-8",
        timeout=600,
    )
    assert "Traceback (most recent call last)" not in done.stdout
    if missing := MISSING.search(done.stdout):
        pytest.skip(missing[0])
    printed = "".join(f"{line.rstrip()}\n" for line in done.stdout.rstrip().splitlines())
    status = f"[exit {done.returncode}]\n" if done.returncode else ""
    pattern = re.sub(r"^ *\.\.\.\n", "...", shown.rstrip() + "\n" * bool(shown.strip()), flags=re.MULTILINE)
    fits = pattern.endswith(status) and doctest.OutputChecker().check_output(
        pattern, printed + status, doctest.ELLIPSIS | doctest.DONT_ACCEPT_BLANKLINE
    )
    return match[0] if fits else f"$ {command}\n{printed}{status}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    if (ROOT / "examples").is_dir():
        shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}

    def run_block(match):
        language, file, content = match.groups()
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(content, encoding="utf-8")
        elif language == "console":
            return f"```console\n{COMMAND.sub(run_command, content)}```"
        elif language == "rules":
            Path("shown.rules").write_text(content, encoding="utf-8")
            Lowerer(Options(rules=(Path("shown.rules"),)))
        elif language == "python":
            exec(compile(content, page.name, "exec"), names)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(content, names, page.name, page.name, 0)
            assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, clear_globs=False).failed
            names.update(test.globs)
        return match[0]

    text = page.read_text(encoding="utf-8")
    actual = BLOCK.sub(run_block, text)
    if os.environ.get("NIRSAT_BLESS"):
        page.write_text(actual, encoding="utf-8")
    else:
        assert actual == text
