subdir('api')
subdir('link')
