"""The command line."""
from __future__ import annotations

import argparse
import io
import os
import re
import signal
import sys
import time

from . import export, files, processes, screen, top
from .names import Resolver
from .records import Record
from .summary import Summary

DEFAULT_ROWS = 8


def seconds(text: str) -> float:
    match = re.fullmatch(r"([0-9]*\.?[0-9]+) *(ms|s)?", text.strip())
    value = float(match[1]) / (1000 if match[2] == "ms" else 1) if match else 0
    if not 0.01 <= value <= 86400:
        raise argparse.ArgumentTypeError(f"{text!r} is not 0.01 to 86400 seconds, as in 2 or 0.5")
    return value


def count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", text.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def parse_options(version: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tern-stat", allow_abbrev=False, epilog="See tern-stat(1).",
        description="Shows the tern endpoints of this host's processes, or sums up a job's files.")
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE",
        help="statistics files of FI_TERN_STATS, folders of them, or - for standard input")
    add_format = parser.add_mutually_exclusive_group().add_argument
    add_format("-1", "--once", action="store_true", help="print text once, as without a terminal")
    add_format("--json", action="store_true", help="print JSON once")
    add_format("--prometheus", action="store_true", help="print Prometheus metrics once")
    add("-i", "--interval", type=seconds, default=1.0, metavar="SECONDS",
        help="the period over which rates and loss are measured (default: 1)")
    add("-p", "--pid", type=count, action="append", default=[],
        help="only this process; may be repeated")
    add("-n", "--peers", type=count, metavar="N",
        help=f"how many of the slowest peers and hosts to show; 0 is all (default: {DEFAULT_ROWS})")
    add("-o", "--operations", action="store_true", help="list the operations that are waiting")
    add("-r", "--resolve", action="store_true", help="look up the names of other hosts")
    add("--timeout", type=seconds, default=2.0, metavar="SECONDS",
        help="how long to wait for processes to answer (default: 2)")
    add("--version", action="version", version=f"tern-stat {version}")
    return parser.parse_args()


class Sampler:
    """Each call sums up the files, or what the processes have done since the last call."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._resolver = Resolver()
        self._before: list[Record] = []

    def __call__(self) -> Summary:
        options = self._options
        if options.files:
            records, problems = files.read(options.files)
            records = [record for record in records
                       if not options.pid or record.fields.get("pid") in options.pid]
        else:
            survey = processes.ask(options.pid, options.timeout)
            records, problems = survey.records, survey.problems
        summary = Summary(self._before, records, problems)
        self._before = records
        if options.resolve:
            self._resolver.name_hosts(summary, options.timeout)
        return summary


def run(options: argparse.Namespace) -> None:
    sample = Sampler(options)
    layout = screen.Layout(
        period="in all" if options.files else f"last {options.interval:g} s",
        totals=bool(options.files), operations=options.operations,
        rows=DEFAULT_ROWS if options.peers is None else options.peers)
    summary = sample()
    if options.prometheus:
        print(export.as_prometheus(summary, options.peers or 0))
        for problem in summary.problems:
            print(f"tern-stat: {problem}", file=sys.stderr)
        return
    live = not (options.files or options.once or options.json) and os.isatty(0) and os.isatty(1)
    if summary.endpoints and not options.files:
        time.sleep(min(options.interval, 1) if live else options.interval)
        summary = summary if live else sample()
    if live:
        top.run(sample, layout, options.interval)
    else:
        print(export.as_json(summary) if options.json else "\n".join(screen.lines(summary, layout)))


def main(version: str) -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        run(parse_options(version))
    except (files.BadFile, OSError) as error:
        sys.exit(f"tern-stat: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
