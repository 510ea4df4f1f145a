transport_sources = files(
  'ack.c', 'audit.c', 'auth.c', 'channel_ops.c', 'competition.c', 'congestion.c', 'conn.c',
  'dispatch.c', 'farewell.c', 'flow.c', 'handshake.c', 'loss.c', 'mtu.c', 'pack.c', 'pieces.c',
  'policer.c', 'ranges.c', 'reset.c', 'retry.c', 'run.c', 'send.c', 'sequence.c', 'stall.c',
  'stats.c', 'timer.c', 'transport.c', 'wire.c')
