"""The code in the README and the manual runs as written."""

import re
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
def test_block_runs(code):
    exec(code, {})
