libweft_sources += files('acceptor.c', 'clients.c', 'options.c', 'owners.c', 'relay.c', 'serve.c')
