subdir('api')
subdir('link')
subdir('sim')
