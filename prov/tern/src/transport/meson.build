transport_sources = files(
  'ack.c', 'audit.c', 'auth.c', 'channel_ops.c', 'close.c', 'competition.c', 'congestion.c',
  'conn.c', 'dispatch.c', 'failover.c', 'fallback.c', 'fragment.c', 'handshake.c', 'lifecycle.c',
  'liveness.c', 'loss.c', 'mtu.c', 'multipath.c', 'offer.c', 'open.c', 'output.c', 'pack.c',
  'policer.c', 'rails.c', 'ranges.c', 'reset.c', 'retry.c', 'round.c', 'send.c', 'sent.c',
  'sequence.c', 'shortcut_calls.c', 'spread.c', 'stall.c', 'stats.c', 'timer.c', 'validation.c',
  'query.c', 'seal.c', 'session.c', 'wire.c')
