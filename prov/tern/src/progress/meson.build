progress_sources = files(
  'descriptors.c', 'link_guard.c', 'poller.c', 'thread.c', 'wait_obj.c', 'waiting.c')
