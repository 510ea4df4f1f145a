cipher_sources = files('cipher.c', 'sodium.c')
if ipsec_mb.found()
  cipher_sources += files('ipsec_mb.c')
endif
