executable('tern-soak', 'supervisor.c', 'worker.c', dependencies: harness)
