subdir('perf')
