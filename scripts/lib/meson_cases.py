"""Runs `meson test` in a build folder, and counts the cases inside each test.

Usage: meson_cases.py BUILD_DIR [MESON_TEST_OPTION...]
A test that prints TAP counts for each of its cases; any other test is one case.
"""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any, Iterator

TAP_CASE = re.compile(r"^(not )?ok\b.*$", re.MULTILINE)
OUTPUT_LINES_SHOWN = 100
LOG_NAMES = "testlog*.json"  # meson adds the name of any wrapper


def cases(test: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yields each case's outcome, and a line that describes it."""
    output = test.get("stdout", "") + test.get("stderr", "")
    outcomes = set()
    for match in TAP_CASE.finditer(output):
        skipped = "# SKIP" in match[0].upper()
        outcome = "failed" if match[1] else "skipped" if skipped else "passed"
        outcomes.add(outcome)
        yield outcome, match[0]
    if test["result"] not in ("OK", "SKIP"):
        if "failed" not in outcomes:
            yield "failed", f"not ok - {test['name']}: {test['result']}"
    elif not outcomes and test["result"] == "SKIP":
        yield "skipped", f"ok - {test['name']} # SKIP {output.strip()}"
    elif not outcomes:
        yield "passed", f"ok - {test['name']}"


def report(test: dict[str, Any]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for outcome, line in cases(test):
        counts[outcome] += 1
        if outcome != "passed":
            print(line)
    if counts["failed"]:
        lines = (test.get("stdout", "") + test.get("stderr", "")).splitlines()
        for line in [line for line in lines if not line.startswith("ok")][-OUTPUT_LINES_SHOWN:]:
            print("#  ", line)
    verdict = "not ok" if counts["failed"] else "ok"
    print(f"{verdict} - {test['name']} ({counts.total()} in {test['duration']:.1f} s)")
    return counts


def main() -> int:
    logs = Path(sys.argv[1], "meson-logs")
    for log in logs.glob(LOG_NAMES):
        log.unlink()
    meson = subprocess.run(
        ["meson", "test", "--no-rebuild", "-C", *sys.argv[1:]],
        env={**os.environ, "CRITERION_ENABLE_TAP": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    total: Counter[str] = Counter()
    for log in logs.glob(LOG_NAMES):
        for line in log.read_text().splitlines():
            total += report(json.loads(line))
    if not total or (meson.returncode and not total["failed"]):
        print(f"not ok - meson test\n{meson.stdout}")
        total["failed"] += 1
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
