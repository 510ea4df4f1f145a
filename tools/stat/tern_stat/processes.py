"""Asks this host's processes for their records. api/stats_socket.h describes their side."""
from __future__ import annotations

import os
import re
import resource
import selectors
import socket
import struct
import time
from dataclasses import dataclass, field

from .records import BadRecord, Record, from_json

LISTENER = re.compile(rb" @(tern-stat/([0-9]{1,10})/([0-9]{1,10})/[0-9a-f]{8})$")

# A peer takes about 400 bytes of an answer. At the limit, the longest answer is given up.
ANSWERS_MAX_BYTES = 256 << 20


@dataclass
class Answer:
    pid: int
    uid: int
    data: bytearray = field(default_factory=bytearray)


def may_see(uid: int) -> bool:
    return os.geteuid() in (0, uid)


def listeners() -> dict[bytes, tuple[int, int]]:
    """The user and process that each name claims. Accepted sockets repeat their listener's name."""
    with open("/proc/net/unix", "rb") as table:
        matches = [LISTENER.search(line) for line in table]
    return {match[1]: (int(match[2]), int(match[3])) for match in matches if match}


def is_visible(pid: int) -> bool:
    try:
        return may_see(os.stat(f"/proc/{pid}").st_uid)
    except OSError:
        return False


class Survey:
    """One round of questions to all processes at once, which takes no longer than its timeout."""

    def __init__(self, pids: list[int]) -> None:
        self.records: list[Record] = []
        self.problems: list[str] = []
        self._pids = pids
        self._selector = selectors.DefaultSelector()
        self._answers: dict[socket.socket, Answer] = {}
        self._ended: list[Answer] = []
        self._bytes = 0

    def run(self, timeout: float) -> None:
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
        for name, (uid, pid) in listeners().items():
            if may_see(uid):
                self._connect(name, pid)
        deadline = time.monotonic() + timeout
        while self._answers and time.monotonic() < deadline:
            for key, _ in self._selector.select(deadline - time.monotonic()):
                if isinstance(key.fileobj, socket.socket) and key.fileobj in self._answers:
                    self._read(key.fileobj)
        for connection in list(self._answers):
            self._end(connection, "does not answer: is it stopped?")
        self._selector.close()
        # Only now: a large job's answers take seconds to parse, which the others must not pay for.
        for answer in self._ended:
            self._note(answer, self._parse(answer))
        self._ended.clear()

    def _is_wanted(self, pid: int) -> bool:
        return not self._pids or pid in self._pids

    def _connect(self, name: bytes, claimed_pid: int) -> None:
        try:
            connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        except OSError as error:
            self.problems.append(f"Process {claimed_pid} was not asked: {error.strerror}")
            return
        try:
            connection.connect(b"\0" + name)
        except OSError as error:
            connection.close()
            # A full backlog is what earlier questions leave in a stopped process.
            if isinstance(error, BlockingIOError) and self._is_wanted(claimed_pid):
                if is_visible(claimed_pid):
                    self.problems.append(f"Process {claimed_pid} does not answer: is it stopped?")
            return
        # Anyone can take any name, so only the kernel's word counts.
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        pid, uid, _ = struct.unpack("iII", credentials)
        pid = pid or claimed_pid  # 0: it is outside our PID namespace
        if may_see(uid) and self._is_wanted(pid):
            self._answers[connection] = Answer(pid, uid)
            self._selector.register(connection, selectors.EVENT_READ)
        else:
            connection.close()

    def _read(self, connection: socket.socket) -> None:
        try:
            data = connection.recv(1 << 20)
        except BlockingIOError:
            return
        except OSError:  # it has ended meanwhile
            self._end(connection)
            return
        if not data:
            self._ended.append(self._answers[connection])
            self._end(connection)
            return
        self._answers[connection].data += data
        self._bytes += len(data)
        if self._bytes > ANSWERS_MAX_BYTES:
            longest = max(self._answers, key=lambda other: len(self._answers[other].data))
            self._bytes -= len(self._answers[longest].data)
            self._end(longest, "gives too long an answer")

    def _parse(self, answer: Answer) -> str:
        """Returns what is wrong with the answer, if anything."""
        if answer.data != b"\n" and not answer.data.endswith(b"\n\n"):
            return "did not finish its answer: is it stopped in a call to tern?"
        try:
            lines = answer.data.decode(errors="replace").rstrip("\n").splitlines()
            records = [record for line in lines for record in from_json(line)]
        except BadRecord as error:
            return f"gives a bad record: {error}"
        for record in records:
            record.fields.update(pid=answer.pid, uid=answer.uid)
        self.records += records
        return ""

    def _end(self, connection: socket.socket, problem: str = "") -> None:
        answer = self._answers.pop(connection)
        self._selector.unregister(connection)
        connection.close()
        self._note(answer, problem)

    def _note(self, answer: Answer, problem: str) -> None:
        if problem:
            self.problems.append(f"Process {answer.pid} {problem}")


def ask(pids: list[int], timeout: float) -> Survey:
    survey = Survey(pids)
    survey.run(timeout)
    return survey
