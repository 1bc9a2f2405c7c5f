libweft_sources += files(
	'acknowledge.c', 'closing.c', 'compose.c', 'congestion.c', 'connection.c', 'credit.c', 'delivery.c',
	'events.c', 'failure.c', 'flight.c', 'fragments.c', 'handshake.c', 'holds.c', 'input.c', 'long_message.c', 'loss.c',
	'output.c', 'parts.c', 'path.c', 'policer.c', 'receive.c', 'send.c', 'send_queue.c', 'session.c',
	'timers.c', 'transport.c', 'wire.c')
