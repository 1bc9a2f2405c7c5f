install_data('schema.json', install_dir: data_dir)
install_subdir(meson.current_source_dir(), install_dir: data_dir / 'pipelines', strip_directory: true,
	exclude_files: ['meson.build', 'schema.json'])
