"""Records, as the provider writes them. Their source may be hostile: all is checked here."""
from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from typing import Dict, Union

Fields = Dict[str, Union[int, str]]

TRAFFIC = ("tx_pkts", "tx_bytes", "rx_pkts", "rx_bytes", "resent_pkts", "spurious_pkts")
LISTS = ("peers", "closed_peers", "operations")
STRING_MAX = 256
NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")


class BadRecord(ValueError):
    pass


@dataclass
class Record:
    """One endpoint at one moment. Fields that this version does not know are kept."""

    fields: Fields
    lists: dict[str, list[Fields]] = field(default_factory=lambda: {name: [] for name in LISTS})

    def identity(self) -> tuple[object, ...]:
        return tuple(self.fields.get(name) for name in ("host", "pid", "address", "start_ms"))

    def peers(self) -> dict[str, Fields]:
        """By address. A peer that closed and came back has its traffic added up."""
        merged: dict[str, Fields] = {}
        for peer in self.lists["closed_peers"] + self.lists["peers"]:
            earlier = merged.get(string(peer, "address"), {})
            traffic: Fields = {name: number(peer, name) + number(earlier, name) for name in TRAFFIC}
            merged[string(peer, "address")] = {**peer, **traffic}
        return merged


def number(fields: Fields, name: str) -> int:
    value = fields.get(name)
    return value if isinstance(value, int) else 0


def string(fields: Fields, name: str) -> str:
    return str(fields.get(name, ""))


def printable(text: str) -> str:
    """Without anything that a terminal would act on."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)


def check_fields(raw: object, counts_traffic: bool = True) -> Fields:
    if not isinstance(raw, dict) or not isinstance(raw.get("address"), str):
        raise BadRecord("it has no address")
    fields: Fields = {}
    for name, value in raw.items():
        if not NAME.fullmatch(name):
            continue
        if isinstance(value, str):
            fields[name] = printable(value[:STRING_MAX])
        elif type(value) is int and 0 <= value < 2**64:
            fields[name] = value
    for name in TRAFFIC if counts_traffic else ():
        if not isinstance(fields.get(name), int):
            raise BadRecord(f"{name} is missing, or is not a count")
    return fields


def check_record(raw: object) -> Record:
    record = Record(check_fields(raw))
    assert isinstance(raw, dict)
    for name in LISTS:
        items = raw.get(name, [])
        if not isinstance(items, list):
            raise BadRecord(f"{name} is not a list")
        record.lists[name] = [check_fields(item, name != "operations") for item in items]
    return record


def from_json(line: str) -> list[Record]:
    """The provider's record, or all those in the output of tern-stat --json."""
    try:
        raw = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise BadRecord("it is cut short, or is not JSON") from error
    if isinstance(raw, dict) and isinstance(raw.get("endpoints"), list):
        return [check_record(item) for item in raw["endpoints"]]
    return [check_record(raw)]


def from_text(address: str, pairs: str, counts_traffic: bool = True) -> Fields:
    raw: dict[str, object] = {"address": address}
    for pair in pairs.split():
        name, _, value = pair.partition("=")
        is_count = re.fullmatch(r"[0-9]{1,20}", value) and name not in ("host", "command")
        raw[name] = int(value) if is_count else "" if value == "-" else value
    return check_fields(raw, counts_traffic)


def short_address(address: str) -> str:
    return address.rpartition("://")[2]


def host_of(address: str) -> str:
    """The IP address or GID in an endpoint's address. A name of another format stands for itself."""
    name = short_address(address).partition("/")[0]
    return (name.rpartition(":")[0] or name).strip("[]")
