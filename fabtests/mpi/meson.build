# Built here so that it gets the project's warnings and lint. `run` builds it for each MPI.
open_mpi = dependency('ompi-c', required: false, include_type: 'system')
if open_mpi.found()
  executable('tern-mpi-test', 'collectives.c', 'main.c', 'point_to_point.c', 'threads.c',
             'windows.c',
             check_sources, include_directories: harness_include, dependencies: [open_mpi, threads])
endif
