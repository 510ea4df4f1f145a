poller_sources = files('descriptors.c', 'poller.c', 'waiting.c')
progress_sources = poller_sources + files(
  'helping.c', 'lane.c', 'link_guard.c', 'thread.c', 'wait_obj.c')
