local_sources = files(
  'blocks.c', 'local.c', 'pull.c', 'reader.c', 'rounds.c', 'segment.c', 'setup.c', 'writer.c')
