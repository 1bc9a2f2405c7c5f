libweft_sources += files('error.c')

# These keep no state, so each library and program links a hidden copy of its own.
support = declare_dependency(include_directories: include_directories('..'),
	link_with: static_library('support', 'edit_distance.c', 'error_text.c', 'heap.c', 'pool.c',
		'sized.c', 'units.c',
		include_directories: internal_includes, gnu_symbol_visibility: 'hidden', pic: true))
