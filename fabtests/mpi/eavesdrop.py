"""eavesdrop.py COMMAND...: runs `checks --secrets` in a private network, and says what loopback shows.

Prints those of payload, tag, plain and sealed that tern's packets gave away, on one line.
"""

import os
import socket
import struct
import subprocess
import sys
from collections.abc import Iterator

SECRETS = {"payload": b"a secret payload", "tag": struct.pack("<I", 0x5EC2E7)}  # as in main.c
WITH_HEADER, SEALED = range(6, 16), 0x80
ETH_P_IP, UDP_HEADER_SIZE = 0x0800, 8


def datagrams(command: list[str]) -> Iterator[bytes]:
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(ETH_P_IP)) as tap:
        tap.bind(("lo", ETH_P_IP))
        tap.settimeout(0.1)
        with subprocess.Popen(command, stdout=sys.stderr) as job:
            while True:
                ended = job.poll() is not None
                try:
                    ip = tap.recv(1 << 17)
                except socket.timeout:
                    if ended:
                        break
                    continue
                if ip[9] == socket.IPPROTO_UDP:
                    yield ip[4 * (ip[0] & 0xF) + UDP_HEADER_SIZE:]
        if job.returncode:
            sys.exit("the job failed")


def signs(datagram: bytes) -> Iterator[str]:
    yield from (name for name, secret in SECRETS.items() if secret in datagram)
    while len(datagram) >= 4:
        _, kind, length = struct.unpack_from("<BBH", datagram)
        if kind & ~SEALED in WITH_HEADER:
            yield "sealed" if kind & SEALED else "plain"
        datagram = datagram[max(length, 4):]


if __name__ == "__main__":
    if not os.environ.get("TERN_PRIVATE_NETWORK"):
        sys.exit("this runs only in a private network")
    print(*sorted({sign for datagram in datagrams(sys.argv[1:]) for sign in signs(datagram)}))
