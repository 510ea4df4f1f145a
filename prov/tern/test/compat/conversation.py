"""The conversations, their recordings, and the processes that speak in them."""

import gzip
import os
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import wire
from wire import Packet, Type

SIDES = ("caller", "callee")
PATIENCE_S = 30
JOB_KEY = b"the key of the recorded job"


def lose_nothing(packet: Packet, is_repeat: bool) -> bool:
    return False


def lose_some(packet: Packet, is_repeat: bool) -> bool:
    """The first try of every fifth data packet, and of each that opens or ends a connection."""
    if packet.header and packet.type == Type.DATA:
        return not is_repeat and wire.seq_index(packet.header.seq) % 5 == 3
    return not is_repeat and packet.type != Type.ACK


def lose_large_data(packet: Packet, is_repeat: bool) -> bool:
    """Size probes pass, so the path seems to shrink."""
    return packet.type == Type.DATA and len(wire.encode(packet)) > wire.DATAGRAM_MIN


@dataclass(frozen=True)
class Conversation:
    name: str
    script: str  # of speaker.c
    caller_key: bytes = b""
    callee_key: bytes = b""
    loses: Callable[[Packet, bool], bool] = lose_nothing

    def key_of(self, side: str) -> bytes:
        return self.caller_key if side == "caller" else self.callee_key

    @property
    def path(self) -> Path:
        return Path(__file__).parent / "recordings" / f"{self.name}.txt.gz"


CONVERSATIONS = (
    Conversation("handshake", "greeting"),
    Conversation("job_key", "greeting", JOB_KEY, JOB_KEY),
    Conversation("wrong_key", "refusal", JOB_KEY, b"another key"),
    Conversation("messages", "messages"),
    Conversation("large", "large"),
    Conversation("pause", "pause"),
    Conversation("rma", "rma"),
    Conversation("atomics", "atomics"),
    Conversation("loss", "mixed", JOB_KEY, JOB_KEY, lose_some),
    Conversation("rma_loss", "rma", loses=lose_some),
    Conversation("shrinking_path", "large", loses=lose_large_data),
)


class Network:
    """Decides which of one side's packets are lost."""

    def __init__(self, conversation: Conversation) -> None:
        self._loses = conversation.loses
        self._seen: set[tuple[Type, int]] = set()

    def loses(self, packet: Packet) -> bool:
        is_data = packet.type == Type.DATA
        identity = packet.type, packet.header.seq if packet.header and is_data else 0
        is_repeat = identity in self._seen
        self._seen.add(identity)
        return self._loses(packet, is_repeat)


@dataclass(frozen=True)
class Datagram:
    """A line of a recording: "caller|callee arrived|lost HEX"."""

    sender: str
    lost: bool
    data: bytes


def save(conversation: Conversation, datagrams: list[Datagram]) -> None:
    text = "".join(
        f"{each.sender} {'lost' if each.lost else 'arrived'} {each.data.hex()}\n"
        for each in datagrams
    )
    conversation.path.write_bytes(gzip.compress(text.encode(), mtime=0))


def load(conversation: Conversation) -> list[Datagram]:
    lines = gzip.decompress(conversation.path.read_bytes()).decode().splitlines()
    return [
        Datagram(sender, fate == "lost", bytes.fromhex(data))
        for sender, fate, data in map(str.split, lines)
    ]


def other_side(side: str) -> str:
    return SIDES[side == SIDES[0]]


def open_socket() -> socket.socket:
    udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
    udp.bind(("127.0.0.1", 0))
    return udp


@dataclass
class Speaker:
    process: subprocess.Popen[bytes]
    address: tuple[str, int]


@contextmanager
def speaker(
    program: str, conversation: Conversation, side: str, peer: socket.socket
) -> Iterator[Speaker]:
    """Runs speaker.c with tern's default settings, and with that socket as its peer."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("FI_TERN_")}
    env["FI_TERN_IFACE"] = "127.0.0.1"
    command = [program, conversation.script, side, str(peer.getsockname()[1])]
    with tempfile.NamedTemporaryFile(buffering=0) as key_file:
        if key_file.write(conversation.key_of(side)):
            env["FI_TERN_AUTH_KEY_FILE"] = key_file.name
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout
                port = process.stdout.readline()
                wire.require(port, f"the {side} did not start")
                yield Speaker(process, ("127.0.0.1", int(port)))
            finally:
                process.kill()
