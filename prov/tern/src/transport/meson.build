transport_sources = files(
  'ack.c', 'auth.c', 'congestion.c', 'dispatch.c', 'farewell.c', 'flow.c', 'handshake.c',
  'loss.c', 'mtu.c', 'pack.c', 'peer.c', 'pieces.c', 'ranges.c', 'reset.c', 'run.c',
  'send.c', 'sequence.c', 'timer.c', 'transport.c', 'wire.c')
