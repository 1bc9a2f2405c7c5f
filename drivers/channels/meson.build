libweft_sources += files('channel_set.c', 'watcher.c')
