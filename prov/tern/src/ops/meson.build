ops_sources = files(
  'atomic_table.c', 'contexts.c', 'credit.c', 'domain_state.c', 'engine.c', 'match.c', 'peer.c',
  'pending.c', 'peer_index.c', 'receive.c', 'record.c', 'request.c', 'rx_msg.c', 'rx_sink.c', 'target_op.c',
  'address_book.c', 'sides.c', 'group.c', 'regions.c', 'membership.c', 'schedule.c', 'trigger.c', 'tx_op.c', 'user_ids.c')
