"""The code in the README and the manual runs as written."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PATTERN = re.compile(r"```python\n(.*?)```|code-block:: python\n((?:\n| {3}[^\n]*\n)+)", re.DOTALL)
BLOCKS = [
    pytest.param(textwrap.dedent(fenced or indented), id=page.stem)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("doc/*.rst"))]
    for fenced, indented in PATTERN.findall(page.read_text(encoding="utf-8"))
]


def test_blocks_are_found():
    assert len(BLOCKS) > 5


@pytest.mark.parametrize("code", BLOCKS)
def test_block_runs_in_a_fresh_process(code):
    """What other tests have imported or configured must not help a block along."""
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", code]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
