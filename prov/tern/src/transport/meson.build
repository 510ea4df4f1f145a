transport_sources = files(
  'ack.c', 'audit.c', 'auth.c', 'channel_ops.c', 'close.c', 'competition.c', 'congestion.c',
  'conn.c', 'dispatch.c', 'fallback.c',
  'fragment.c', 'handshake.c', 'lifecycle.c', 'liveness.c', 'loss.c',
  'mtu.c', 'offer.c', 'open.c', 'output.c', 'pack.c', 'policer.c', 'ranges.c', 'reset.c', 'retry.c',
  'round.c', 'send.c', 'sent.c', 'sequence.c', 'shortcut_calls.c', 'stall.c', 'stats.c', 'timer.c',
  'wire.c')
