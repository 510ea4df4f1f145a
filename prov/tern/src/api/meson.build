api_sources = files()
