"""Copies a compilation database into a folder, with one command for each source file.

Usage: unique_commands.py COMPILE_COMMANDS_JSON FOLDER
"""

import json
import sys
from pathlib import Path

commands = json.loads(Path(sys.argv[1]).read_text())
first_of_each = {command["file"]: command for command in reversed(commands)}
folder = Path(sys.argv[2])
folder.mkdir(exist_ok=True)
(folder / "compile_commands.json").write_text(json.dumps(list(first_of_each.values())))
