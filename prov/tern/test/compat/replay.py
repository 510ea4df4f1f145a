"""Plays each side of each recording of the released tern to this build, which takes the other side.

Usage: replay.py SPEAKER [CONVERSATION...]. Prints TAP.

The speaker checks that the recorded datagrams give the right completions and bytes. This program
checks that the build sends valid version 1, with the meaning of what the released tern sent in its
place. A datagram is played once the build has said all that had been said before it, so timing and
packing are free to change. Only what depends on the live side is rewritten: ids, names, MACs, acks,
stamps and returned credit.
"""

import socket
import struct
import sys
import time
from collections import Counter
from collections.abc import Callable

import wire
from conversation import (
    CONVERSATIONS,
    PATIENCE_S,
    SIDES,
    Conversation,
    Network,
    Speaker,
    load,
    open_socket,
    other_side,
    speaker,
)
from transcript import FIRST_CREDIT, Key, Transcript
from wire import Kind, Packet, Type, Violation, require

ENDINGS = (Type.GOODBYE, Type.GOODBYE_ACK, Type.REFUSE)


class ReleasedPeer:
    """The recorded side's end of the connection: what it sends, and how it takes what comes."""

    def __init__(
        self, conversation: Conversation, side: str, udp: socket.socket, live: Speaker
    ) -> None:
        self.udp, self.live = udp, live
        self.key, self.live_key = conversation.key_of(side), conversation.key_of(other_side(side))
        self.network = Network(conversation)
        self.said, self.heard = Transcript(), Transcript()
        self.hello: wire.Hello | None = None
        self.live_hello: wire.Hello | None = None
        self.delivered: set[int] = set()  # indices of our data packets
        self.acked = 0  # how many of them the build has acknowledged in sequence
        self.live_sent = 0  # data packets, the lost ones included
        self.echo: int | None = None
        self.probed_size = 0
        self.window_kib = 64
        self.ended = False
        self.refusal: Packet | None = None

    def send(self, packet: Packet) -> None:
        if packet.hello:
            packet.hello.name = wire.name_of(self.udp.getsockname())
            self.hello = packet.hello
        if self.live_hello and packet.type in (Type.RESPONSE, Type.REFUSE):
            packet.id = self.live_hello.id
        elif self.live_hello and self.hello and packet.type != Type.REQUEST:
            packet.id = wire.pair_id(self.live_hello, self.hello)
        if self.key and self.hello and (packet.hello or packet.type == Type.CONFIRM):
            packet.rest = wire.mac(self.key, packet, self.hello, self.live_hello)
        if packet.header:
            self._acknowledge(packet.header, packet.control)
            if not packet.control:
                self.delivered.add(wire.seq_index(packet.header.seq))
        self.udp.sendto(wire.encode(packet), self.live.address)
        self.ended |= packet.type in ENDINGS
        if packet.type == Type.REFUSE:
            self.refusal = packet

    def _acknowledge(self, header: wire.Header, control: wire.Control | None) -> None:
        early = {index - self.heard.in_sequence for index in self.heard.early}
        self.window_kib = header.window_kib
        header.flags &= ~(wire.ECHO | wire.GAPS)
        header.flags |= wire.ECHO if self.echo is not None else 0
        header.flags |= wire.GAPS if early and not control else 0
        header.ack = wire.seq_of(self.heard.in_sequence)
        header.stamp = time.monotonic_ns() // 64 % 2**32
        header.echo, header.delay_us = self.echo or 0, wire.DELAY_UNKNOWN
        if control:
            starts = sorted(offset for offset in early if offset - 1 not in early)
            ends = sorted(offset + 1 for offset in early if offset + 1 not in early)
            control.ranges = list(zip(starts, ends))
            control.counts, control.probed_size, self.probed_size = bytes(6), self.probed_size, 0
            control.name = wire.name_of(self.udp.getsockname()) if control.name else b""

    def receive(self) -> bool:
        """Takes one datagram, if one comes soon."""
        try:
            data, source = self.udp.recvfrom(65536)
        except TimeoutError:
            return False
        packet = wire.decode(data)
        if packet.type == Type.RESET and self.ended:
            return True
        require(source == self.live.address, "a datagram comes from a second address")
        limit = self.hello.max_datagram if self.hello else wire.DATAGRAM_MIN
        require(len(data) <= limit, "a datagram is larger than was agreed")
        self._check_identity(packet)
        if packet.type == Type.REQUEST and self.refusal:
            self.send(self.refusal)  # the released tern refuses every copy
        if packet.header:
            self._check_ack(packet.header, packet.control)
        if packet.header and not packet.control:
            self.live_sent = max(self.live_sent, wire.seq_index(packet.header.seq) + 1)
            if self.network.loses(packet):
                return True
        self.heard.add(packet)
        allowed = FIRST_CREDIT + self.said.credit_given
        require(self.heard.credit_spent <= allowed, "the build spends credit that it lacks")
        if packet.header and (not packet.control or packet.header.flags & wire.ACK_NOW):
            self.echo = packet.header.stamp
            if packet.control and packet.header.flags & wire.PROBE:
                self.probed_size = len(data)
            if not self.ended:
                seq = wire.seq_of(self.said.in_sequence)
                header = wire.Header(seq=seq, window_kib=self.window_kib)
                self.send(Packet(Type.ACK, 0, header=header, control=wire.Control()))
        return True

    def _check_identity(self, packet: Packet) -> None:
        if hello := packet.hello:
            require(hello.name == wire.name_of(self.live.address), "a hello has the wrong name")
            require(bool(hello.features & wire.KEYED) == bool(self.live_key), "KEYED is wrong")
            require(hello.id == (self.live_hello or hello).id, "a repeated hello has a new id")
            self.live_hello = hello
        if packet.type == Type.REQUEST:
            expected = self.live_hello.id if self.live_hello else None
        elif packet.type in (Type.RESPONSE, Type.REFUSE):
            expected = self.hello.id if self.hello else None
        else:
            require(self.hello and self.live_hello, f"a {packet.type.name} precedes the handshake")
            assert self.hello and self.live_hello
            expected = wire.pair_id(self.hello, self.live_hello)
        require(packet.id == expected, f"a {packet.type.name} has the wrong id")
        if self.live_key and self.live_hello and (packet.hello or packet.type == Type.CONFIRM):
            mac = wire.mac(self.live_key, packet, self.live_hello, self.hello)
            require(packet.rest.startswith(mac), f"a {packet.type.name} has the wrong MAC")

    def _check_ack(self, header: wire.Header, control: wire.Control | None) -> None:
        ack = wire.seq_index(header.ack)
        spans = [(0, ack)] + [(ack + a, ack + b) for a, b in (control.ranges if control else [])]
        require(
            all(index in self.delivered for span in spans for index in range(*span)),
            "the build acknowledges a packet that it never got",
        )
        self.acked = max(self.acked, ack)


class Replay:
    def __init__(self, conversation: Conversation, side: str, peer: ReleasedPeer) -> None:
        self.side, self.peer = side, peer
        self.recording = load(conversation)
        self.deadline = time.monotonic() + PATIENCE_S
        self.returned: Counter[str] = Counter()
        self.expected = Transcript()  # all that the released tern said in the build's place
        self.expected_so_far = Transcript()
        for datagram in self.recording:
            packet = wire.decode(datagram.data)
            # A reset answers a repeated goodbye, and only if its sender has not exited by then.
            if datagram.sender != side and packet.type != Type.RESET:
                self.expected.add(packet)

    def run(self) -> None:
        peer, process = self.peer, self.peer.live.process
        for datagram in self.recording:
            packet = wire.decode(datagram.data)
            if peer.ended or packet.type == Type.RESET:
                continue
            if datagram.sender != self.side:
                self.expected_so_far.add(packet)
                continue
            peer.said.add(packet)
            if datagram.lost:
                continue
            self._wait(self._unsaid)
            if packet.type == Type.GOODBYE:
                self._wait(self._unacknowledged)
            if packet.type == Type.DATA:
                frames = wire.decode_frames(packet.rest)
                packet.rest = wire.encode_frames([self._translate(each) for each in frames])
            peer.send(packet)
        self._wait(lambda: "its exit" if process.poll() is None else "")
        while peer.receive():
            pass
        require(process.returncode == 0, "the speaker failed")
        require(peer.acked >= peer.said.needed, "the build leaves packets unacknowledged")
        for key in self.expected.items | peer.heard.items:
            require(self.expected.items.get(key) == peer.heard.items.get(key), self._describe(key))

    def _wait(self, missing: Callable[[], str]) -> None:
        while what := missing():
            exited = self.peer.live.process.poll() is not None
            if not self.peer.receive() and exited and missing():
                raise Violation(f"the speaker exited without {what}")
            require(time.monotonic() < self.deadline, f"waited in vain for {what}")

    def _unsaid(self) -> str:
        """An item must have begun if it had then, and be complete if it was."""
        for key, item in self.expected_so_far.items.items():
            heard = self.peer.heard.items.get(key)
            if heard is None or (item == self.expected.items[key] and heard != item):
                return self._describe(key)
        return ""

    def _unacknowledged(self) -> str:
        """A goodbye ends the connection, so all before it must have been acknowledged."""
        peer = self.peer
        if peer.heard.in_sequence < peer.live_sent:
            return "a resend"
        return "an ack" if peer.acked < peer.said.needed else ""

    def _describe(self, key: Key) -> str:
        expected, heard = self.expected.items.get(key), self.peer.heard.items.get(key)
        return f"{key[0]} {key[1]}: expected {expected}, and got {heard}"

    def _translate(self, frame: wire.Frame) -> wire.Frame:
        if frame.type == Kind.RETURN:
            unreturned = self.peer.heard.credit_given - self.returned
            amounts = zip(("envelopes", "bytes"), struct.unpack("<II", frame.body))
            returned = {name: min(amount, unreturned[name]) for name, amount in amounts}
            self.returned.update(returned)
            return wire.Frame(frame.type, struct.pack("<II", *returned.values()))
        number = int.from_bytes(frame.body[:4], "little")
        returning = number & wire.RETURNING if frame.type == Kind.BULK else 0
        if not returning and frame.type not in (Kind.GRANT, Kind.REPLY):
            return frame
        key = next(
            key
            for key, item in self.expected.items.items()
            if item.transfer_id == number - returning
        )
        live_id = self.peer.heard.items[key].transfer_id | returning
        return wire.Frame(frame.type, struct.pack("<I", live_id) + frame.body[4:])


def replay(program: str, conversation: Conversation, live_side: str) -> None:
    side = other_side(live_side)
    with open_socket() as udp, speaker(program, conversation, live_side, udp) as live:
        udp.settimeout(0.01)
        Replay(conversation, side, ReleasedPeer(conversation, side, udp, live)).run()


def main() -> int:
    program, *names = sys.argv[1:]
    by_name = {conversation.name: conversation for conversation in CONVERSATIONS}
    cases = [(by_name[name], side) for name in names or by_name for side in SIDES]
    failures = 0
    print(f"1..{len(cases)}")
    for number, (conversation, side) in enumerate(cases, 1):
        title = f"{number} - {conversation.name}, with this build as the {side}"
        try:
            replay(program, conversation, side)
            print(f"ok {title}", flush=True)
        except Violation as violation:
            failures += 1
            print(f"not ok {title}\n# {violation}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
