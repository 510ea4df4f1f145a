subdir('harness')
subdir('blackbox')
subdir('perf')
