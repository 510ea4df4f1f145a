transport_sources = files()
