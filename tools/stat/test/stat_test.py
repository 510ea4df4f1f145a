"""stat_test.py TERN_STAT: the tool on files, and on stand-ins for processes. Run by `alone`."""
from __future__ import annotations

import importlib
import json
import os
import pty
import select
import socket
import subprocess
import sys
import tempfile
import threading
import unittest
from pathlib import Path
from typing import Any, Callable
from unittest import mock

TOOL = sys.argv.pop(1)
SAMPLES = Path(__file__).parent / "samples"


def run(*arguments: str, stdin: bytes = b"", status: int = 0) -> str:
    result = subprocess.run([TOOL, *arguments], input=stdin, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, timeout=60, check=False)
    assert result.returncode == status, result.stdout
    return result.stdout.decode()


def report(*arguments: str, stdin: bytes = b"") -> Any:
    return json.loads(run("--json", *arguments, stdin=stdin))


def traffic(host: int, sent: int = 10000, lost: int = 0, **more: object) -> dict[str, object]:
    return {"address": f"fi_sockaddr_in://10.0.0.{host}:7", "tx_pkts": sent, "tx_bytes": sent * 100,
            "rx_pkts": 1, "rx_bytes": 100, "resent_pkts": lost + 3, "spurious_pkts": 3, **more}


def record(node: int, *peers: dict[str, object], **more: object) -> bytes:
    fields = {**traffic(node), "pid": node, "host": f"n{node}", "start_ms": 1, "uptime_ns": 10**9}
    return json.dumps({**fields, "peers": peers, **more}).encode() + b"\n"


class Files(unittest.TestCase):
    def test_the_first_releases_text_and_json_are_read(self) -> None:
        for name in "0.1.json", "0.1.txt":
            text = (SAMPLES / name).read_text()
            sent = sum(int(line.split("tx_bytes")[1].lstrip('":=').replace(",", " ").split()[0])
                       for line in text.splitlines() if "pid" in line)
            result = report(str(SAMPLES / name))
            self.assertEqual((result["period"]["tx_bytes"], result["problems"]), (sent, []))
            self.assertEqual([len(endpoint["peers"]) for endpoint in result["endpoints"]], [1, 1])

    def test_records_are_found_in_a_jobs_output(self) -> None:
        lines = (SAMPLES / "0.1.txt").read_text().splitlines()
        mixed = [f"[0] {lines[0]}", f"[1] {lines[2]}", "[0] a peer of {\"x\"}", f"[0] {lines[1]}",
                 f"[1] {lines[3]}"]
        self.assertEqual(report("-", stdin="\r\n".join(mixed).encode("utf-8-sig")),
                         report(str(SAMPLES / "0.1.txt")))

    def test_an_endpoint_counts_once_by_its_last_record(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "a").write_bytes(
                record(1, tx_bytes=9, uptime_ns=3 * 10**9) + record(1, tx_bytes=1) + record(1)[:50])
            Path(folder, "b").write_bytes(record(2, tx_bytes=20))
            result = report(folder, folder + "/./b")
        self.assertEqual((result["period"]["tx_bytes"], result["period"]["tx_bytes_per_s"]), (29, 23))
        self.assertRegex(result["problems"][0], "/a, line 3 is left out: it is cut short")

    def test_a_peer_that_closed_and_came_back_is_added_up(self) -> None:
        peers = report("-", stdin=record(1, traffic(2, 5), closed_peers=[traffic(2, 7)]))
        self.assertEqual([peer["tx_pkts"] for peer in peers["endpoints"][0]["peers"]], [12])

    def test_its_own_json_is_a_file_too(self) -> None:
        first = run("--json", "-", stdin=record(1, traffic(2, lost=500)))
        self.assertEqual(report("-", stdin=b"n1: " + first.encode()), json.loads(first))

    def test_mistakes_are_named(self) -> None:
        self.assertIn("/no/such: No such file", run("/no/such", status=1))
        self.assertIn("has no statistics", run("-", stdin=b"\xff\x00hello\n", status=1))
        self.assertIn("tx_pkts is missing", run("-", stdin=record(1, tx_pkts=-1), status=1))
        self.assertIn("'1,5' is not", run("-i", "1,5", status=2))


class Findings(unittest.TestCase):
    def expect(self, finding: str, *records: bytes) -> None:
        found = report("-", stdin=b"".join(records))["findings"]
        self.assertEqual([text.split(":")[0].split(". ")[0] for text in found],
                         [finding] if finding else [])

    def test_loss_is_blamed_on_what_the_lossy_routes_share(self) -> None:
        self.expect("Check the link of 10.0.0.3", record(1, traffic(2), traffic(3, lost=200)))
        self.expect("Check the link of n1 (10.0.0.1)",
                    record(1, traffic(2, lost=300), traffic(3, lost=200)))
        self.expect("Check the link of n3 (10.0.0.3)", record(1, traffic(3, lost=300)),
                    record(2, traffic(3, lost=200), traffic(1, lost=11)), record(3))
        self.expect("No one host explains the loss",
                    record(1, traffic(2, lost=300)), record(3, traffic(4, lost=200)))

    def test_little_traffic_neither_blames_nor_clears(self) -> None:
        self.expect("", record(1, traffic(2, sent=20, lost=2), traffic(3, lost=9)))
        self.expect("Check the path from n1 (10.0.0.1) to 10.0.0.3",
                    record(1, traffic(2, sent=20), traffic(3, lost=200)))

    def test_the_slowest_peers_come_first(self) -> None:
        text = run("-n", "2", "-", stdin=record(
            1, traffic(2, rtt_ns=9000), traffic(3, rtt_ns=2 * 10**6), traffic(4, lost=99)))
        self.assertRegex(text, r"Slowest peers \(2 of 3\)\n.*\n.*10.0.0.4:7.*0.99%\n.*3:7.*2.0 ms\n\n")

    def test_peers_that_share_memory_are_marked(self) -> None:
        text = run("-", stdin=record(1, traffic(1, local=1), traffic(2, local=0)))
        self.assertRegex(text, r"10.0.0.1:7 +shm ")
        self.assertRegex(text, r"10.0.0.2:7 +network ")
        self.assertRegex(text, r"PEERS +SHM .*\n.* 2 +1 ")
        self.assertNotIn("VIA", run("-", stdin=record(1, traffic(2, local=0))))

    def test_ciphers_are_named_once_any_peer_has_one(self) -> None:
        text = run("-", stdin=record(1, traffic(1, cipher="aes-256-gcm"), traffic(2, cipher="none")))
        self.assertRegex(text, r"(?s)CIPHER(?=.* aes-256-gcm\n)(?=.* none\n)")
        self.assertNotIn("CIPHER", run("-", stdin=record(1, traffic(2, cipher="none"))))


class Formats(unittest.TestCase):
    def test_prometheus_gets_types_seconds_escapes_and_new_fields(self) -> None:
        peer = traffic(2, rtt_ns=1500, waiting_ack=4, cipher="aes", paths=2)
        lines = run("--prometheus", "-", stdin=record(1, peer, host='a"\\\n')).splitlines()
        own = r'address="fi_sockaddr_in://10.0.0.1:7",host="a\"\\?",'
        labels = own + 'peer="fi_sockaddr_in://10.0.0.2:7",pid="1"'
        for line in ("# TYPE tern_endpoint_tx_bytes_total counter",
                     f'tern_endpoint_tx_bytes_total{{{own}pid="1"}} 1000000',
                     f"tern_peer_rtt_seconds{{{labels}}} 1.5e-06", f"tern_peer_paths{{{labels}}} 2",
                     f'tern_peer_waiting_operations{{{labels},waits_for="ack"}} 4'):
            self.assertIn(line, lines)
        self.assertTrue(any(line.startswith("tern_peer_info{") and 'cipher="aes"' in line
                            for line in lines))

    def test_no_control_character_reaches_the_terminal(self) -> None:
        text = run("-", stdin=record(1, command="\x1b[2J\x9b\ud800"))
        self.assertIn("?[2J??", text)


class Processes(unittest.TestCase):
    def listen(self, serve: Callable[[socket.socket], object] | None, backlog: int = 4) -> None:
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(f"\0tern-stat/{os.geteuid()}/{os.getpid()}/{os.urandom(4).hex()}")
        listener.listen(backlog)

        def accept_all() -> None:
            while serve:
                try:
                    connection = listener.accept()[0]
                except OSError:
                    return
                with connection:
                    try:
                        serve(connection)
                    except OSError:
                        pass

        thread = threading.Thread(target=accept_all)
        thread.start()
        self.addCleanup(listener.close)
        self.addCleanup(thread.join)
        self.addCleanup(listener.shutdown, socket.SHUT_RDWR)

    def test_rates_and_silence_come_from_two_samples(self) -> None:
        answers = [record(1, traffic(2, sent, waiting_ack=1), tx_bytes=sent, uptime_ns=ns) + b"\n"
                   for sent, ns in ((1000, 10**9), (1600, 3 * 10**9))]
        self.listen(lambda connection: connection.sendall(answers.pop(0)))
        result = report("-i", "10ms", "--timeout", "30")
        self.assertEqual(result["period"]["tx_bytes_per_s"], 300)
        self.assertEqual(result["endpoints"][0]["pid"], os.getpid())  # not what it claims
        self.assertIn("No answer from 10.0.0.2:7", result["findings"][0])

    def test_bad_answers_hide_no_good_one(self) -> None:
        def flood(connection: socket.socket) -> None:
            while True:
                connection.sendall(bytes(1 << 20))

        self.listen(flood)
        self.listen(lambda connection: connection.sendall(b"[" * 100000 + b"\n\n"))
        self.listen(lambda connection: connection.sendall(record(1)[:40]))
        self.listen(lambda connection: connection.sendall(record(1) + b"\n"))
        text = run("--prometheus", "--timeout", "30")
        for expected in "tern_endpoints 1\n", "too long an answer", "bad record", "did not finish":
            self.assertIn(expected, text)

    def test_parsing_one_answer_does_not_use_up_the_time_for_another(self) -> None:
        with mock.patch.object(sys, "path", [TOOL, *sys.path]):
            processes = importlib.import_module("tern_stat.processes")
        self.listen(lambda connection: connection.sendall(record(1) + b"\n"))
        self.listen(lambda connection: connection.sendall(record(2, pad="x" * 10**7) + b"\n"))
        # Time stands still, but for an hour for each record that is parsed.
        with mock.patch.object(processes, "from_json", wraps=processes.from_json) as parse:
            with mock.patch.object(processes.time, "monotonic", lambda: parse.call_count * 3600):
                survey = processes.ask([], 30)
        self.assertEqual((len(survey.records), survey.problems), (2, []))

    def test_a_stopped_process_is_named_even_once_its_backlog_is_full(self) -> None:
        self.listen(None, backlog=0)
        for _ in range(2):
            self.assertIn(f"Process {os.getpid()} does not answer", run("--timeout", "0.05"))

    def test_a_user_ignores_a_process_that_only_claims_to_be_theirs(self) -> None:
        listener = socket.socket(socket.AF_UNIX)
        self.addCleanup(listener.close)
        listener.bind("\0tern-stat/4242/1/00000000")
        listener.listen()
        try:
            with open(TOOL, "rb") as tool, tempfile.NamedTemporaryFile() as copy:
                copy.write(tool.read())
                copy.flush()
                os.chmod(copy.name, 0o644)
                text = subprocess.check_output(["python3", copy.name], timeout=60,
                                               env={"PATH": os.defpath},
                                               preexec_fn=lambda: os.setuid(4242))
        except subprocess.SubprocessError as error:
            if type(error) is not subprocess.SubprocessError:
                raise
            self.skipTest("may not act as another user")
        self.assertEqual(text, b"No endpoint of tern answers on this host.\n")

    def test_a_terminal_gets_the_live_display(self) -> None:
        operation = {"address": "", "kind": "tagged_receive", "tag": 255, "waits_for": "message"}
        self.listen(lambda connection: connection.sendall(record(1, operations=[operation]) + b"\n"))
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        with subprocess.Popen([TOOL, "-i", "0.05"], stdin=theirs, stdout=theirs,
                              env={**os.environ, "TERM": "vt100"}) as tool:
            try:
                for expected, key in (b"10.0.0.1:7", b"o"), (b"0xff", b"q"):
                    shown = b""
                    while expected not in shown:
                        self.assertTrue(select.select([ours], [], [], 30)[0], shown)
                        shown += os.read(ours, 4096)
                    os.write(ours, key)
                self.assertEqual(tool.wait(30), 0)
            finally:
                tool.kill()


unittest.main()
