"""A summary as text: findings first, then tables. A new column is one line in a table below."""
from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Callable, Generic, Sequence, Tuple, TypeVar

from . import findings
from .records import Fields, number, short_address, string
from .summary import Endpoint, Peer, Route, Summary, Traffic, waits_of

Row = TypeVar("Row")
Operation = Tuple[Fields, Fields]  # its endpoint's fields, and its own

NOTES_MAX = 10


@dataclass
class Column(Generic[Row]):
    """A column whose cells are all empty is left out."""

    title: str
    cell: Callable[[Row], str]
    left: bool = False


@dataclass
class Layout:
    period: str
    totals: bool  # bytes, in place of bytes a second
    rows: int  # of the tables of hosts and peers; 0 for all
    operations: bool


def scaled(value: float, units: Sequence[str]) -> str:
    for unit in units[:-1]:
        if value < 999.5:
            break
        value /= 1000
    else:
        unit = units[-1]
    return f"{value:.1f} {unit}" if value < 9.95 and unit != units[0] else f"{value:.0f} {unit}"


def size(count: float) -> str:
    return scaled(count, ("B", "kB", "MB", "GB", "TB", "PB"))


def duration(ns: int) -> str:
    return scaled(ns, ("ns", "us", "ms", "s")) if ns else ""


def waits(counts: Counter[str]) -> str:
    return ", ".join(f"{what} {count}" for what, count in counts.most_common())


def volume(traffic: Traffic, name: str, layout: Layout) -> str:
    return size(traffic.counts[name]) if layout.totals else size(traffic.rates.get(name, 0)) + "/s"


def traffic_columns(of: Callable[[Row], Traffic], layout: Layout) -> list[Column[Row]]:
    return [
        Column("SENT", lambda row: volume(of(row), "tx_bytes", layout)),
        Column("RECEIVED", lambda row: volume(of(row), "rx_bytes", layout)),
        Column("LOSS", lambda row: f"{of(row).loss:.2%}"),
    ]


def owner_columns(of: Callable[[Row], Fields], summary: Summary) -> list[Column[Row]]:
    hosts = {string(endpoint.record.fields, "host") for endpoint in summary.endpoints}
    return [
        Column("HOST", lambda row: string(of(row), "host") if len(hosts) > 1 else "", left=True),
        Column("PID", lambda row: string(of(row), "pid")),
        Column("RANK", lambda row: string(of(row), "rank")),
    ]


def endpoint_columns(summary: Summary, layout: Layout) -> list[Column[Endpoint]]:
    def fields(row: Endpoint) -> Fields:
        return row.record.fields

    def traffic(row: Endpoint) -> Traffic:
        return row.traffic

    return [
        *owner_columns(fields, summary),
        Column("COMMAND", lambda row: string(fields(row), "command")[:15], left=True),
        Column("IFACE", lambda row: string(fields(row), "interface"), left=True),
        Column("ADDRESS", lambda row: short_address(string(fields(row), "address")), left=True),
        Column("PEERS", lambda row: str(len(row.peers))),
        Column("SHM", lambda row: str(sum(number(peer.fields, "local") for peer in row.peers) or "")),
        *traffic_columns(traffic, layout),
        Column("UNMATCHED", lambda row: str(number(fields(row), "unexpected_msgs") or "")),
        Column("WAITING FOR", lambda row: waits(row.waits()), left=True),
    ]


def peer_columns(summary: Summary, layout: Layout) -> list[Column[Peer]]:
    def owner(row: Peer) -> Fields:
        return row.owner

    def traffic(row: Peer) -> Traffic:
        return row.traffic

    def way(row: Peer) -> str:
        return "shm" if number(row.fields, "local") else "network" if any_local else ""

    def paths(row: Peer) -> str:
        used, failed = number(row.fields, "paths"), number(row.fields, "failed_paths")
        return f"{used} of {used + failed}" if failed else f"{used}" if any_paths else ""

    def cipher(row: Peer) -> str:
        return string(row.fields, "cipher") if any_cipher else ""

    any_cipher = any(string(peer.fields, "cipher") not in ("", "none") for peer in summary.peers)
    any_paths = any(number(peer.fields, "paths") > 1 or number(peer.fields, "failed_paths")
                    for peer in summary.peers)
    any_local = any(number(peer.fields, "local") for peer in summary.peers)

    return [
        *owner_columns(owner, summary),
        Column("PEER", lambda row: summary.peer_label(string(row.fields, "address")), left=True),
        Column("VIA", way, left=True),
        *traffic_columns(traffic, layout),
        Column("RTT", lambda row: duration(number(row.fields, "rtt_ns"))),
        Column("MIN RTT", lambda row: duration(number(row.fields, "min_rtt_ns"))),
        Column("WINDOW", lambda row: string(row.fields, "window_pkts")),
        Column("PATHS", paths),
        Column("CIPHER", cipher, left=True),
        Column("WAITING FOR", lambda row: waits(waits_of(row.fields)), left=True),
    ]


def route_columns(summary: Summary, layout: Layout) -> list[Column[Route]]:
    def traffic(row: Route) -> Traffic:
        return row.traffic

    return [
        Column("FROM", lambda row: summary.host_label(row.source), left=True),
        Column("TO", lambda row: summary.host_label(row.target), left=True),
        *traffic_columns(traffic, layout),
        Column("MAX RTT", lambda row: duration(row.rtt_ns)),
    ]


def operation_columns(summary: Summary) -> list[Column[Operation]]:
    def owner(row: Operation) -> Fields:
        return row[0]

    def tag(row: Operation) -> str:
        return hex(number(row[1], "tag")) if string(row[1], "kind").startswith("tagged") else ""

    return [
        *owner_columns(owner, summary),
        Column("OPERATION", lambda row: string(row[1], "kind"), left=True),
        Column("PEER", lambda row: summary.peer_label(string(row[1], "address")) or "any",
               left=True),
        Column("SIZE", lambda row: size(number(row[1], "bytes"))),
        Column("TAG", tag),
        Column("WAITING FOR", lambda row: string(row[1], "waits_for"), left=True),
    ]


def table(title: str, columns: list[Column[Row]], rows: Sequence[Row], limit: int) -> list[str]:
    if not rows:
        return []
    if 0 < limit < len(rows):
        title += f" ({limit} of {len(rows)})"
        rows = rows[:limit]
    padded = []
    for column in columns:
        cells = [column.title] + [column.cell(row) for row in rows]
        width = max(map(len, cells))
        if any(cells[1:]):
            padded.append([cell.ljust(width) if column.left else cell.rjust(width)
                           for cell in cells])
    return ["", title] + ["  ".join(cells).rstrip() for cells in zip(*padded)]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "s")


def headline(summary: Summary, layout: Layout) -> str:
    if not summary.endpoints:
        return "No endpoint of tern answers on this host."
    hosts = {string(endpoint.record.fields, "host") for endpoint in summary.endpoints} - {""}
    place = counted(len(hosts), "host") if len(hosts) > 1 else "".join(hosts)
    total = summary.total
    return (f"{counted(len(summary.endpoints), 'endpoint')}{' on ' + place if place else ''}, "
            f"{layout.period}: sent {volume(total, 'tx_bytes', layout)}, "
            f"received {volume(total, 'rx_bytes', layout)}, lost {total.loss:.2%}")


def lines(summary: Summary, layout: Layout) -> list[str]:
    result = [headline(summary, layout)]
    for notes in findings.of(summary), summary.problems:
        result += ["! " + note for note in notes[:NOTES_MAX]]
        if len(notes) > NOTES_MAX:
            result.append(f"! ... and {len(notes) - NOTES_MAX} more")
    if layout.operations:
        operations = [(endpoint.record.fields, operation) for endpoint in summary.endpoints
                      for operation in endpoint.record.lists["operations"]]
        shown = table("Operations", operation_columns(summary), operations, 0)
        return result + (shown or ["", "No operation is waiting."])
    result += table("Hosts", route_columns(summary, layout), summary.routes, layout.rows)
    result += table("Slowest peers", peer_columns(summary, layout), summary.peers, layout.rows)
    return result + table("Endpoints", endpoint_columns(summary, layout), summary.endpoints, 0)
