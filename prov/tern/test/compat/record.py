"""Records each conversation that has no recording, between two speakers and through a relay.

Usage: record.py SPEAKER, with the released provider in FI_PROVIDER_PATH. Run it through
`scripts/test-compat --record`.
"""

import sys
import time

import wire
from conversation import (
    CONVERSATIONS,
    PATIENCE_S,
    SIDES,
    Conversation,
    Datagram,
    Network,
    open_socket,
    other_side,
    save,
    speaker,
)
from transcript import FIRST_CREDIT, Transcript
from wire import require


def record(program: str, conversation: Conversation) -> list[Datagram]:
    datagrams = []
    networks = {side: Network(conversation) for side in SIDES}
    hellos: dict[str, wire.Hello] = {}
    deadline = time.monotonic() + PATIENCE_S
    with (
        open_socket() as relay,
        speaker(program, conversation, "callee", relay) as callee,
        speaker(program, conversation, "caller", relay) as caller,
    ):
        relay.settimeout(0.1)
        while True:
            require(time.monotonic() < deadline, "the conversation does not end")
            try:
                data, source = relay.recvfrom(65536)
            except TimeoutError:
                statuses = caller.process.poll(), callee.process.poll()
                require(not any(statuses), "a speaker failed")
                if None not in statuses:
                    break
                continue
            side, listener = ("caller", callee) if source == caller.address else ("callee", caller)
            packet = wire.decode(data)
            datagrams.append(Datagram(side, networks[side].loses(packet), data))
            # A signed name must be the address that the hello comes from, which is now ours.
            if packet.hello and (key := conversation.key_of(side)):
                hellos[side] = packet.hello
                packet.hello.name = wire.name_of(relay.getsockname())
                packet.rest = wire.mac(key, packet, packet.hello, hellos.get(other_side(side)))
            if not datagrams[-1].lost:
                relay.sendto(wire.encode(packet), listener.address)
    return datagrams


def check_replayable(datagrams: list[Datagram]) -> None:
    transcripts = {side: Transcript() for side in SIDES}
    for datagram in datagrams:
        packet = wire.decode(datagram.data)
        require(wire.encode(packet) == datagram.data, "wire.py does not encode as it decodes")
        transcripts[datagram.sender].add(packet)
    for transcript in transcripts.values():
        require(transcript.eager_bytes <= FIRST_CREDIT["bytes"], "a side relies on granted credit")


def main() -> None:
    for conversation in CONVERSATIONS:
        if not conversation.path.exists():
            datagrams = record(sys.argv[1], conversation)
            check_replayable(datagrams)
            save(conversation, datagrams)
            print(f"{conversation.path.name}: {len(datagrams)} datagrams")


if __name__ == "__main__":
    main()
