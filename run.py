#!/usr/bin/env python3
"""Set up .venv beside this file, then run one task: example, test, lint or doc."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
#: Each task's extras, and its arguments to Python.
TASKS = {
    "example": ("[example]", ["examples/quick_start.py"]),
    "test": ("[test]", ["-m pytest -q -n auto"]),
    "lint": ("[lint]", ["-m ruff check .", "-m ruff format --check .", "-m mypy"]),
    "doc": ("[doc]", ["-m sphinx -W --keep-going -q doc doc/_build"]),
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    extras, commands = TASKS[sys.argv[1]]
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", with_pip=True)
    install = ["-m", "pip", "install", "-q", "-e", f".{extras}"]
    for arguments in [install, *(command.split() + sys.argv[2:] for command in commands)]:
        if status := subprocess.call([PYTHON, *arguments], cwd=ROOT):
            sys.exit(status)
