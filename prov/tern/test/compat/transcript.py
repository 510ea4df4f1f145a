"""What one side of a connection has said, apart from timing, packing, resends and credit."""

from collections import Counter
from dataclasses import dataclass, field

import wire
from wire import Kind, Packet, Reader, Type, require

# "request" and a count from 0; "grant" or "reply" and the other side's transfer id; or the type of
# a packet that opens or ends the connection, and 0.
Key = tuple[str, int]

FIRST_CREDIT = Counter(envelopes=128, bytes=16384)


@dataclass
class Item:
    """An operation or an answer, with as much of its payload as has been sent."""

    fields: bytes = b""
    payload: bytearray = field(default_factory=bytearray)
    payload_sent: int = 0  # differs from the length if parts overlap or are missing
    transfer_id: int = field(default=-1, compare=False)

    def place(self, offset: int, data: bytes) -> None:
        require(offset < 1 << 24, "bulk lies far past any payload")
        self.payload += bytes(max(0, offset - len(self.payload)))
        self.payload[offset : offset + len(data)] = data
        self.payload_sent += len(data)

    def __str__(self) -> str:
        return f"fields {self.fields.hex()} and {self.payload_sent} bytes"


class Transcript:
    """Takes a side's packets in any order, and reads them in sequence, as a receiver would."""

    def __init__(self) -> None:
        self.items: dict[Key, Item] = {}
        self.in_sequence = 0  # packets read so far
        self.needed = 0  # of those, up to the last that held more than credit
        self.early: dict[int, tuple[wire.Header, bytes]] = {}
        self.credit_given: Counter[str] = Counter()
        self.credit_spent: Counter[str] = Counter()  # or returned
        self.eager_bytes = 0
        self._pieces: dict[int, dict[int, bytes]] = {}
        self._transfers: dict[int, Item] = {}
        self._requests = 0
        self._order = wire.FIRST_ORDER

    def add(self, packet: Packet) -> None:
        if packet.type in (Type.DATA, Type.PIECE):
            self._add_data(packet)
        elif packet.type != Type.ACK:
            reason = packet.rest[:1] if packet.type == Type.REFUSE else b""
            self.items[packet.type.name, 0] = Item(reason)

    def _add_data(self, packet: Packet) -> None:
        assert packet.header
        index = wire.seq_index(packet.header.seq)
        body = packet.rest if packet.type == Type.DATA else self._join(index, packet.rest)
        if body is not None and index >= self.in_sequence:
            self.early[index] = packet.header, body
        while self.in_sequence in self.early:
            self.in_sequence += 1
            self._read_body(*self.early.pop(self.in_sequence - 1))

    def _join(self, index: int, piece: bytes) -> bytes | None:
        read, pieces = Reader(piece), self._pieces.setdefault(index, {})
        size, offset = read.number(2), read.number(2) * wire.PIECE_SIZE
        require(0 < len(read.rest) == min(size - offset, wire.PIECE_SIZE), "a piece is malformed")
        pieces[offset] = read.rest
        body = b"".join(data for _, data in sorted(pieces.items()))
        return body if len(body) == size else None

    def _read_body(self, header: wire.Header, body: bytes) -> None:
        frames = wire.decode_frames(body)
        has_records = any(frame.type != Kind.BULK for frame in frames)
        require(all(frame.type != Kind.BULK for frame in frames[1:]), "bulk is not first")
        require(has_records == bool(header.flags & wire.RECORDS), "the RECORDS flag is wrong")
        require(header.order == self._order, "a packet's order is wrong")
        self._order = (self._order + has_records) % 2**16
        for frame in frames:
            self._read_frame(frame.type, Reader(frame.body))

    def _read_frame(self, frame_type: int, read: Reader) -> None:
        kind = frame_type & ~(wire.TAGGED | wire.HAS_DATA)
        require(Kind.BULK <= kind <= Kind.REPLY, f"frame type {frame_type:#x} is unknown")
        if kind in (Kind.CREDIT, Kind.RETURN):
            account = self.credit_given if kind == Kind.CREDIT else self.credit_spent
            account.update(envelopes=read.number(4), bytes=read.number(4))
            return
        self.needed = self.in_sequence
        if kind == Kind.BULK:
            item = self._transfers.get(read.number(4))
            require(item, "bulk names no transfer")
            assert item
            item.place(read.number(6), read.rest)
        elif kind == Kind.GRANT:
            key = "grant", read.number(4)
            require(key not in self.items, "a message is granted twice")
            self.items[key] = Item(read.take(6))
        elif kind == Kind.REPLY:
            self._read_reply(read)
        else:
            self._read_request(frame_type, read)

    def _read_reply(self, read: Reader) -> None:
        """Whether data is streamed ahead of its verdict is the target's choice."""
        transfer_id, status = read.number(4), read.number(1)
        item = self.items.setdefault(("reply", transfer_id), Item())
        require(not item.fields, "a reply follows the verdict")
        item.fields = b"" if status == wire.STREAMING else bytes([status])
        item.place(0, read.rest)
        self._transfers[transfer_id | wire.RETURNING] = item

    def _read_request(self, frame_type: int, read: Reader) -> None:
        """The transfer id and the eager length are the sender's choice."""
        kind = frame_type & wire.KIND_MASK
        tag_and_data = 8 * bool(frame_type & wire.TAGGED) + 8 * bool(frame_type & wire.HAS_DATA)
        item = Item(bytes([frame_type]) + read.take(tag_and_data))
        self.credit_spent["envelopes"] += 1
        if kind == Kind.SHORT:
            require(len(read.rest) <= wire.SHORT_MAX, "a SHORT is too long")
        else:
            item.transfer_id = read.number(4)
            require(item.transfer_id < wire.RETURNING, "a transfer id has its top bit set")
            self._transfers[item.transfer_id] = item
        if kind == Kind.LONG:
            length, eager = read.number(6), read.number(4)
            require(len(read.rest) <= eager <= length, "a LONG's lengths do not add up")
            item.fields += length.to_bytes(6, "little")
            self.credit_spent["bytes"] += eager
            self.eager_bytes += eager
        elif kind != Kind.SHORT:
            item.fields += read.take(3 if kind == Kind.ATOMIC else 0)
            item.fields += read.take(22 * read.number(1))
        item.place(0, read.rest)
        self.items["request", self._requests] = item
        self._requests += 1
