test('fifo', executable('test_fifo', 'test_fifo.c', dependencies: unit_dependencies),
	suite: ['unit', 'threads'], timeout: 180)
test('fifo_model', executable('test_fifo_model', 'test_fifo_model.c', dependencies: unit_dependencies),
	suite: 'unit', timeout: 180)
