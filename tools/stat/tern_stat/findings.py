"""Says in words what a summary shows to be wrong, and where."""
from __future__ import annotations

from typing import Iterator

from .records import string
from .summary import NOTABLE_LOST_PKTS, Route, Summary

# Routes that lose less than this share of what the worst one does have another cause, if any.
COMPARABLE_LOSS = 1 / 4

# Counts of an endpoint that should stay at 0.
TROUBLES = {
    "deaths": "Connections, or attempts at one, have failed",
    "send_errors": "The senders' own hosts have refused datagrams, as a firewall does",
    "failovers": "Paths have fallen silent, and their traffic has moved to others",
    "drop_auth": "Packets have come without the job key",
    "drop_version": "Packets have come with another wire version",
}


def suspects(lossy: list[Route], clean: list[Route]) -> set[str]:
    """The hosts that every lossy route has in common, less those that a clean route clears."""
    common = {lossy[0].source, lossy[0].target}
    for route in lossy:
        common &= {route.source, route.target}
    if len(common) < 2:
        return common
    worst = lossy[0]
    telling = [route for route in clean if route.source != route.target and
               route.traffic.counts["tx_pkts"] * worst.traffic.loss >= NOTABLE_LOST_PKTS]
    cleared = {worst.source for route in telling if route.source == worst.source}
    cleared |= {worst.target for route in telling if route.target == worst.target}
    return common - cleared or common


def loss(summary: Summary) -> Iterator[str]:
    lossy = sorted((route for route in summary.routes if route.traffic.is_lossy),
                   key=lambda route: route.traffic.loss, reverse=True)
    if not lossy:
        return
    worst = lossy[0]
    threshold = worst.traffic.loss * COMPARABLE_LOSS
    hosts = suspects([route for route in lossy if route.traffic.loss >= threshold],
                     [route for route in summary.routes if route.traffic.loss < threshold])
    figure = f"{worst.traffic.loss:.1%} of packets are lost"
    source, target = summary.host_label(worst.source), summary.host_label(worst.target)
    if worst.source == worst.target and len(hosts) == 1:
        yield f"Check the socket buffers of {source}: {figure} within that host."
    elif len(hosts) == 1:
        yield (f"Check the link of {summary.host_label(hosts.pop())}: {figure} "
               f"from {worst.source} to {worst.target}.")
    elif hosts:
        yield f"Check the path from {source} to {target}: {figure} on it."
    else:
        yield f"No one host explains the loss. At worst, {figure} from {source} to {target}."


def silence(summary: Summary) -> Iterator[str]:
    for route in summary.routes:
        silent = [peer for peer in route.peers if peer.silent]
        if silent:
            others = f" and {len(silent) - 1} more on its host" if len(silent) > 1 else ""
            yield (f"No answer from {summary.peer_label(string(silent[0].fields, 'address'))}"
                   f"{others}: it is stopped, or {summary.host_label(route.target)} is cut off.")


def troubles(summary: Summary) -> Iterator[str]:
    for name, meaning in TROUBLES.items():
        count = sum(endpoint.increase(name) for endpoint in summary.endpoints)
        if count:
            yield f"{meaning}: {name} is {count}."


def interfaces(summary: Summary) -> Iterator[str]:
    hosts: dict[str, dict[str, None]] = {}
    for endpoint in summary.endpoints:
        fields = endpoint.record.fields
        if string(fields, "interface_advice"):
            hosts.setdefault(string(fields, "interface_advice"), {})[string(fields, "host")] = None
    for advice, names in hosts.items():
        others = f" and {len(names) - 1} more" if len(names) > 1 else ""
        yield f"On {next(iter(names))}{others}, {advice}"


def of(summary: Summary) -> list[str]:
    return [*silence(summary), *loss(summary), *troubles(summary), *interfaces(summary)]
