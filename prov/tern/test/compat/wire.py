"""Wire version 1 as released, written from docs/protocol.md. It shares no code with tern.

It must not learn later additions: what it rejects, a released peer would not understand.
"""

import hashlib
import hmac
import socket
import struct
from dataclasses import dataclass, field
from enum import IntEnum

Type = IntEnum(
    "Type",
    "REQUEST REFUSE RESPONSE CONFIRM RESET DATA PIECE ACK GOODBYE GOODBYE_ACK"
    " RETIRE RETIRE_YES RETIRE_NO",
)
Kind = IntEnum("Kind", "BULK SHORT LONG GRANT CREDIT RETURN WRITE READ ATOMIC REPLY")

RECORDS, ACK_NOW, PROBE, ECHO, GAPS = 0x01, 0x04, 0x10, 0x20, 0x40  # flags of the header
KIND_MASK, TAGGED, HAS_DATA = 0x0F, 0x10, 0x20  # parts of a frame's type
KEYED = 1  # the one feature bit
FIRST_SEQ, FIRST_ORDER = 0xFFFFFF00, 0xFFC0
DATAGRAM_MIN, PIECE_SIZE, SHORT_MAX, RANGES_MAX = 1024, 984, 128, 224
DELAY_UNKNOWN = 0xFFFF
RETURNING = 1 << 31  # in the id of bulk that flows back to the initiator
STREAMING = 1  # a reply's status
SLOT_MASK = (1 << 22) - 1
PREFIX_SIZE, HELLO_SIGNED_SIZE, MAC_SIZE = 12, 75, 32


class Violation(Exception):
    """The two sides do not understand each other."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Violation(complaint)


class Reader:
    def __init__(self, data: bytes) -> None:
        self.rest = data

    def take(self, size: int) -> bytes:
        require(size <= len(self.rest), "a packet or frame is cut short")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")


@dataclass
class Hello:
    id: int
    incarnation: int
    age_ns: int
    features: int
    max_datagram: int
    name: bytes = b""


@dataclass
class Header:
    flags: int = 0
    order: int = 0
    seq: int = 0
    ack: int = 0
    stamp: int = 0
    echo: int = 0
    delay_us: int = 0
    window_kib: int = 0


@dataclass
class Control:
    counts: bytes = bytes(6)  # of ECN marks and spurious resends
    probed_size: int = 0
    ranges: list[tuple[int, int]] = field(default_factory=list)  # offsets from the ack
    name: bytes = b""


@dataclass
class Packet:
    """Of hello, header and control, a packet has those that its type calls for."""

    type: Type
    id: int
    hello: Hello | None = None
    header: Header | None = None
    control: Control | None = None
    rest: bytes = b""  # frames, a piece, a MAC, a reason or padding


@dataclass
class Frame:
    type: int
    body: bytes


def decode(datagram: bytes) -> Packet:
    read = Reader(datagram)
    require(read.number(1) == 1, "the version is not 1")
    number = read.number(1)
    require(Type.REQUEST <= number <= Type.RETIRE_NO, f"packet type {number} is unknown")
    require(read.number(2) == len(datagram), "a packet's length is not its datagram's")
    packet = Packet(Type(number), read.number(8))
    if packet.type in (Type.REQUEST, Type.RESPONSE):
        packet.hello = Hello(*struct.unpack("<QQQIH", read.take(30)))
        name_size, name = read.number(1), read.take(32)
        require(name_size <= 32 and len(read.rest) >= MAC_SIZE, "a hello is malformed")
        packet.hello.name = name[:name_size]
        require(packet.hello.max_datagram >= DATAGRAM_MIN, "a hello's datagram size is too small")
    if packet.type >= Type.DATA:
        packet.header = Header(*struct.unpack("<HHIIIIHH", read.take(24)))
    if packet.type >= Type.ACK:
        packet.control = decode_control(read)
    packet.rest = read.rest
    return packet


def decode_control(read: Reader) -> Control:
    control = Control(read.take(6), read.number(2))
    control.ranges = [(read.number(2), read.number(2)) for _ in range(read.number(1))]
    control.name = read.take(read.number(1))
    edges = [edge for pair in control.ranges for edge in pair]
    require(len(control.ranges) <= RANGES_MAX and len(control.name) <= 32, "an ack is too long")
    require(
        edges == sorted(edges) and all(start < end for start, end in control.ranges),
        "an ack's ranges are out of order",
    )
    return control


def encode(packet: Packet) -> bytes:
    body = b""
    if hello := packet.hello:
        body += struct.pack("<QQQ", hello.id, hello.incarnation, hello.age_ns)
        body += struct.pack("<IH", hello.features, hello.max_datagram)
        body += struct.pack("<B32s", len(hello.name), hello.name)
    if packet.header:
        body += struct.pack("<HHIIIIHH", *vars(packet.header).values())
    if control := packet.control:
        body += control.counts + struct.pack("<HB", control.probed_size, len(control.ranges))
        body += b"".join(struct.pack("<HH", *pair) for pair in control.ranges)
        body += bytes([len(control.name)]) + control.name
    body += packet.rest
    return struct.pack("<BBHQ", 1, packet.type, PREFIX_SIZE + len(body), packet.id) + body


def decode_frames(body: bytes) -> list[Frame]:
    read, frames = Reader(body), []
    while read.rest and read.rest[0]:
        frames.append(Frame(read.number(1), read.take(read.number(2))))
    return frames


def encode_frames(frames: list[Frame]) -> bytes:
    return b"".join(struct.pack("<BH", each.type, len(each.body)) + each.body for each in frames)


def seq_index(seq: int) -> int:
    """Counts a connection's packets from 0."""
    return (seq - FIRST_SEQ) % 2**32


def seq_of(index: int) -> int:
    return (FIRST_SEQ + index) % 2**32


def pair_id(receiver: Hello, sender: Hello) -> int:
    return (receiver.id + 2 * (sender.id & ~SLOT_MASK)) % 2**64


def name_of(address: tuple[str, int]) -> bytes:
    """A struct sockaddr_in."""
    host, port = address
    return struct.pack("=H", socket.AF_INET) + struct.pack(">H4s8x", port, socket.inet_aton(host))


def mac(job_key: bytes, packet: Packet, prover: Hello, verifier: Hello | None) -> bytes:
    """For a hello or a CONFIRM. A REQUEST's does not cover the verifier."""
    key = hashlib.blake2b(job_key, digest_size=32, key=b"tern job key, version 1").digest()
    covered = struct.pack("<QQ", prover.id, prover.incarnation)
    if verifier and packet.type != Type.REQUEST:
        covered += struct.pack("<QQ", verifier.id, verifier.incarnation)
    else:
        covered += bytes(16)
    covered += encode(packet)[: HELLO_SIGNED_SIZE if packet.hello else PREFIX_SIZE]
    return hmac.digest(key, covered, "sha512")[:MAC_SIZE]
