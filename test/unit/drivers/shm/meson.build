test('shm', executable('test_shm', 'test_shm.c', dependencies: unit_dependencies,
		link_args: '-Wl,--wrap=epoll_wait,--wrap=madvise,--wrap=recvmsg,--wrap=sendmsg'),
	suite: ['unit', 'threads'], timeout: 120)
