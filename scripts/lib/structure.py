"""Checks a folder of C units, each a .c and .h pair or one of the two.

No unit may include another that leads back to it. A group of fields that is named after a unit, as
in `active->ack.due_ns`, may be assigned only by that unit and by `lifecycle`, which initialises it.
"""

import graphlib
import re
import sys
from pathlib import Path

FIELD = r"\b(?:active->(?:path\.)?|path->)(\w+)\.[\w.]+"
WRITES = (
    re.compile(FIELD + r"\s*(?:\+\+|--|(?:[-+*/%|&^]|<<|>>)?=(?!=))"),
    re.compile(r"(?:\+\+|--|tern_list_(?:append|remove|shift)\(&)" + FIELD),
)


def problems(folder: Path) -> list[str]:
    sources = {path: path.read_text() for path in sorted(folder.glob("*.[ch]"))}
    includes: dict[str, set[str]] = {path.stem: set() for path in sources}
    found = []
    for path, text in sources.items():
        included = re.findall(rf'^#\s*include "{folder.name}/(\w+)\.h"', text, re.MULTILINE)
        includes[path.stem] |= set(included) - {path.stem}
        for write in (match for pattern in WRITES for match in pattern.finditer(text)):
            if write[1] in includes and path.stem not in (write[1], "lifecycle"):
                line = text.count("\n", 0, write.start()) + 1
                found.append(f"{path}:{line}: writes state that {write[1]} owns")
    try:
        graphlib.TopologicalSorter(includes).prepare()
    except graphlib.CycleError as error:
        found.append(f"{folder}: include cycle: {' -> '.join(reversed(error.args[1]))}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(sys.argv[1]))) or 0)
