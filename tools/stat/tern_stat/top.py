"""The live display."""
from __future__ import annotations

import curses
import time
from typing import Callable

from . import screen
from .summary import Summary

KEYS = "q quits, o shows or hides operations, arrows and page keys scroll"


def draw(window: curses.window, lines: list[str], top: int, left: int) -> None:
    height, width = window.getmaxyx()
    window.erase()
    shown = lines[top:top + height - 1]
    for row, line in [*enumerate(shown), (height - 1, KEYS)]:
        style = curses.A_BOLD if line.startswith("!") else curses.A_NORMAL
        try:
            text = line[left:].encode(window.encoding, "replace").decode(window.encoding)
            window.addnstr(row, 0, text, width - 1, style)
        except curses.error:
            pass  # the terminal has shrunk meanwhile
    window.refresh()


def show(window: curses.window, sample: Callable[[], Summary], layout: screen.Layout,
         interval: float) -> None:
    top = left = 0
    summary, due = sample(), time.monotonic() + interval
    while True:
        lines = screen.lines(summary, layout)
        page = window.getmaxyx()[0] - 1
        top, left = max(min(top, len(lines) - page), 0), max(left, 0)
        draw(window, lines, top, left)
        window.timeout(max(int((due - time.monotonic()) * 1000), 0) + 1)
        key = window.getch()
        if key == ord("q"):
            return
        if key == ord("o"):
            layout.operations = not layout.operations
        top += {curses.KEY_DOWN: 1, curses.KEY_UP: -1,
                curses.KEY_NPAGE: page, curses.KEY_PPAGE: -page}.get(key, 0)
        left += {curses.KEY_RIGHT: 8, curses.KEY_LEFT: -8}.get(key, 0)
        if key == -1:  # also at once, if the terminal has gone
            time.sleep(max(due - time.monotonic(), 0))
        if time.monotonic() >= due:
            summary, due = sample(), time.monotonic() + interval


def run(sample: Callable[[], Summary], layout: screen.Layout, interval: float) -> None:
    try:
        curses.wrapper(show, sample, layout, interval)
    except curses.error as error:
        raise SystemExit(f"tern-stat: cannot use this terminal ({error}): try --once") from error
