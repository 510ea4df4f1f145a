"""Reads the statistics files of FI_TERN_STATS: text or JSON, alone or amid a job's other output."""
from __future__ import annotations

import os
import re
from typing import Iterable, Iterator

from .records import BadRecord, Record, from_json, from_text, number, printable

JSON_START = re.compile(r'\{\s*"')
TEXT_ENDPOINT = re.compile(r"\btern endpoint (\S+) (pid=.*)")
# Release 0.1's last field, or a later one's that follows all that identifies a record.
TEXT_IS_WHOLE = re.compile(r" unexpected_peak_bytes=[0-9]+\s*$| command=")
TEXT_ITEM = re.compile(r"\b(closed_peer|peer|operation) (\S+) ((?:connected|kind)=.*)")


class BadFile(Exception):
    pass


def parse(lines: Iterable[str], name: str, problems: list[str]) -> Iterator[Record]:
    # In text, by what the launcher put in front of the line, since it may mix the ranks' lines.
    open_records: dict[str, Record] = {}
    for line_number, line in enumerate(lines, 1):
        start = JSON_START.search(line) if '"address"' in line else None
        endpoint = None if start else TEXT_ENDPOINT.search(line)
        item = None if start or endpoint else TEXT_ITEM.search(line)
        try:
            if start:
                yield from from_json(line[start.start():])
            elif endpoint:
                prefix = line[:endpoint.start()].strip()
                open_records.pop(prefix, None)
                if not TEXT_IS_WHOLE.search(endpoint[2]):
                    raise BadRecord("it is cut short")
                open_records[prefix] = Record(from_text(endpoint[1], endpoint[2]))
                yield open_records[prefix]
            elif item:
                record = open_records.get(line[:item.start()].strip())
                if not record:
                    raise BadRecord("no endpoint comes before it")
                address = "" if item[2] == "-" else item[2]
                fields = from_text(address, item[3], item[1] != "operation")
                record.lists[item[1] + "s"].append(fields)
        except BadRecord as error:
            problems.append(f"{name}, line {line_number} is left out: {error}")


def expand(paths: list[str]) -> Iterator[str]:
    for path in paths:
        if os.path.isdir(path):
            yield from sorted(entry.path for entry in os.scandir(path) if entry.is_file())
        else:
            yield path


def recency(record: Record) -> tuple[int, int]:
    return number(record.fields, "final"), number(record.fields, "uptime_ns")


def keep_latest(latest: dict[object, Record], record: Record) -> None:
    # Release 0.1 wrote no times, and only at close: each of its records is another endpoint.
    key = record.identity() if "start_ms" in record.fields else len(latest)
    if key not in latest or recency(record) >= recency(latest[key]):
        latest[key] = record


def read(paths: list[str]) -> tuple[list[Record], list[str]]:
    """Each endpoint's last record, and what had to be left out."""
    latest: dict[object, Record] = {}
    problems: list[str] = []
    try:
        # A file that is named twice must not count twice.
        for path in {os.path.realpath(path): path for path in expand(paths)}.values():
            name, found = printable(path), False
            with open(0 if path == "-" else path, encoding="utf-8-sig", errors="replace") as lines:
                for record in parse(lines, name, problems):
                    keep_latest(latest, record)
                    found = True
            if not found:
                problems.append(f"{name} has no statistics as FI_TERN_STATS writes them: "
                                "in UTF-8, a record to a line")
    except OSError as error:
        raise BadFile(f"{printable(str(error.filename))}: {error.strerror}") from error
    if not latest:
        raise BadFile("\n".join(problems[:10]) or "there are no files there")
    return list(latest.values()), problems
