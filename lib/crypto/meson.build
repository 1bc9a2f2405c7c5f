libweft_sources += files('aead.c', 'aead_ipsec_mb.c', 'aead_openssl.c', 'keyed_hash.c', 'keyring.c', 'noise.c')
