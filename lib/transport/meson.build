libweft_sources += files(
	'connection.c', 'events.c', 'lossless.c', 'steady.c', 'timers.c', 'transport.c',
	'connect/attempts.c', 'connect/closing.c', 'connect/failure.c', 'connect/handshake.c',
	'path/congestion.c', 'path/cwnd.c', 'path/cwnd_competing.c', 'path/cwnd_starting.c',
	'path/cwnd_steady.c', 'path/loss_rate.c', 'path/migration.c', 'path/path.c',
	'path/pmtu.c', 'path/queue_delay.c', 'path/rtt.c', 'path/share_probe.c',
	'rx/credit.c', 'rx/delivery.c', 'rx/input.c', 'rx/long_message.c', 'rx/parts.c',
	'rx/receive.c', 'rx/receive_flow.c', 'rx/fragments.c',
	'tx/acknowledge.c', 'tx/flight.c', 'tx/loss.c', 'tx/output.c', 'tx/repair.c', 'tx/send.c',
	'tx/send_queue.c', 'tx/stalls.c',
	'wire/compose.c', 'wire/sack.c', 'wire/seal.c', 'wire/session.c', 'wire/wire.c')
