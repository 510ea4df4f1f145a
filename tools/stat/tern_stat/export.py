"""A summary for other programs: JSON, or Prometheus's text format. New fields pass through."""
from __future__ import annotations

import json

from . import findings
from .records import TRAFFIC, Fields, string
from .summary import Summary, Traffic

COUNTERS = {*TRAFFIC, "congestion_marks", "connects", "deaths", "send_errors",
            "local_tx_bytes", "local_rx_bytes", "single_copy_bytes",
            "failovers", "rebindings", "keepalives"}
ENDPOINT_LABELS = ("host", "pid", "rank", "address")
NOT_METRICS = {*ENDPOINT_LABELS, "final", "time_ms", "uid"}


def period(traffic: Traffic) -> dict[str, object]:
    rates = {f"{name}_per_s": round(rate, 1) for name, rate in traffic.rates.items()}
    return {**traffic.counts, **rates, "loss": round(traffic.loss, 6)}


def as_json(summary: Summary) -> str:
    return json.dumps({
        "period": period(summary.total),
        "findings": findings.of(summary),
        "problems": summary.problems,
        "hosts": [{"from": route.source, "to": route.target, "max_rtt_ns": route.rtt_ns,
                   "period": period(route.traffic)} for route in summary.routes],
        "endpoints": [{
            **endpoint.record.fields,
            "period": period(endpoint.traffic),
            "peers": [{**peer.fields, "period": period(peer.traffic)}
                      for peer in sorted(endpoint.peers, key=lambda peer: peer.slowness(),
                                         reverse=True)],
            "operations": endpoint.record.lists["operations"],
        } for endpoint in summary.endpoints],
    })


class Metrics:
    """Prometheus wants a metric's series together, and refuses the lot if one comes twice."""

    def __init__(self) -> None:
        self._metrics: dict[str, tuple[str, dict[str, float]]] = {}

    def add(self, name: str, kind: str, labels: dict[str, str], value: float) -> None:
        escaped = {key: text.replace("\\", "\\\\").replace('"', '\\"')
                   for key, text in labels.items() if text}
        series = ",".join(f'{key}="{text}"' for key, text in sorted(escaped.items()))
        self._metrics.setdefault(name, (kind, {}))[1][f"{{{series}}}" if series else ""] = value

    def add_fields(self, prefix: str, labels: dict[str, str], fields: Fields) -> None:
        strings = {}
        for name, value in fields.items():
            if name in NOT_METRICS:
                continue
            if isinstance(value, str):
                strings[name] = value
            elif name in COUNTERS or name.startswith("drop_"):
                self.add(f"{prefix}_{name}_total", "counter", labels, value)
            elif name.startswith("waiting_"):
                what = {"waits_for": name[len("waiting_"):]}
                self.add(f"{prefix}_waiting_operations", "gauge", {**labels, **what}, value)
            elif name.endswith(("_ns", "_ms")):
                seconds = value / (1e9 if name.endswith("_ns") else 1e3)
                self.add(f"{prefix}_{name[:-3]}_seconds", "gauge", labels, seconds)
            else:
                self.add(f"{prefix}_{name}", "gauge", labels, value)
        if strings:
            self.add(f"{prefix}_info", "gauge", {**strings, **labels}, 1)

    def text(self) -> str:
        lines = []
        for name, (kind, series) in self._metrics.items():
            lines.append(f"# TYPE {name} {kind}")
            lines += [f"{name}{labels} {value}" for labels, value in series.items()]
        return "\n".join(lines)


def as_prometheus(summary: Summary, peers_each: int) -> str:
    """With each endpoint's slowest peers, or with 0 all of them."""
    metrics = Metrics()
    metrics.add("tern_endpoints", "gauge", {}, len(summary.endpoints))
    metrics.add("tern_stat_problems", "gauge", {}, len(summary.problems))
    for endpoint in summary.endpoints:
        labels = {name: string(endpoint.record.fields, name) for name in ENDPOINT_LABELS}
        metrics.add_fields("tern_endpoint", labels,
                           {**endpoint.record.fields, "peers": len(endpoint.record.lists["peers"])})
        slowest = sorted(endpoint.peers, key=lambda peer: peer.slowness(), reverse=True)
        for peer in slowest[:peers_each or None]:
            metrics.add_fields("tern_peer", {**labels, "peer": string(peer.fields, "address")},
                               peer.fields)
    return metrics.text()
