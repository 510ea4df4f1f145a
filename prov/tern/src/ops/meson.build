ops_sources = files(
  'atomic_table.c', 'contexts.c', 'credit.c', 'engine.c', 'incoming.c', 'match.c', 'partner.c',
  'receive.c', 'record.c', 'request.c', 'service.c', 'shared.c', 'transfer.c', 'transmit.c')
