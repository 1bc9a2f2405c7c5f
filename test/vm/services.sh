# shellcheck shell=bash disable=SC2154
# The systemd units under the host's own systemd, for test/vm/guest, which sets the variables.

readonly pipelines=/usr/local/share/weft/pipelines

# Puts the build where its units expect it, and has systemd run the guest's tests as a service.
boot_systemd() {
	mkdir -p "$pipelines" /etc/weft /usr/local/lib/{systemd/system,sysusers.d}
	cp "$weft" "$ctl" /usr/local/bin
	cp -P "$build"/lib/{weft,pipeline}/libweft*.so.*[0-9] "$libraries"
	cp "$here"/../../config/*.json "$pipelines"
	cp "$build"/packaging/*.service /usr/local/lib/systemd/system
	cp "$here/../../packaging/sysusers.conf" /usr/local/lib/sysusers.d/weft.conf
	systemd-sysusers weft.conf
	cat >/etc/systemd/system/tests.service <<-END
		[Service]
		ExecStart="$0" systemd "$build" "$libraries"
		StandardOutput=tty
		StandardError=tty
		TTYPath=/dev/ttyS0
	END
	# The host's own services and cleaning have no business here.
	rm -rf /etc/systemd/system/*.wants /usr/lib/systemd/system/sysinit.target.wants /.dockerenv
	: >/etc/fstab
	exec /lib/systemd/systemd --unit=tests.service --show-status=no
}

# unit_has UNIT PROPERTY VALUE
unit_has() {
	[[ $(systemctl show --value -p "$2" "$1") == "$3" ]]
}

has_restarted() {
	(($(systemctl show --value -p NRestarts "$1") >= $2))
}

# The start limit is counted over a long time here, since emulation spreads the starts out.
a_service_waits_for_a_late_address_and_stops_cleanly() {
	printf '[Manager]\nDefaultStartLimitIntervalSec=1h\n' >/etc/systemd/system.conf
	systemctl daemon-reload
	cp "$pipelines/logs-recv.json" /etc/weft/logs.json
	echo 'WEFT_ARGUMENTS=--set address=198.18.1.2 --set out=all.log' >/etc/weft/logs.env
	systemctl start weft@logs
	await has_restarted weft@logs 7
	busybox ip address add 198.18.1.2/32 dev lo
	seq 1000 | weft --set to=198.18.1.2:7400 --set timeout=60s "$pipelines/logs-send.json"
	setpriv --reuid weft --regid weft --clear-groups weft-ctl list | grep -q logs ||
		die "weft-ctl does not see the service"
	systemctl stop weft@logs
	unit_has weft@logs Result success || die "the stop was not clean"
	seq 1000 | cmp - /var/lib/weft/logs/all.log
}

a_mistake_is_not_retried() {
	echo '{}' >/etc/weft/wrong.json
	systemctl start weft@wrong || true
	await unit_has weft@wrong ActiveState failed
	unit_has weft@wrong NRestarts 0 || die "it was restarted"
}

has_lines() {
	[[ -e $1 ]] && (($(wc -l <"$1") == $2))
}

a_served_nic_is_restarted_under_its_client() {
	local log=/var/lib/weft/shared/all.log sender

	printf '%s\n' "DEVICE=$nic_b" ADDRESS=198.18.0.2/24 >/etc/weft/serve-nic.env
	cp "$pipelines/logs-recv.json" /etc/weft/shared.json
	echo 'WEFT_ARGUMENTS=--set driver=shared --set device=/run/weft-serve/nic --set address=' \
		'--set out=all.log' >/etc/weft/shared.env
	systemctl start weft-serve@nic
	systemctl start weft@shared
	mkfifo lines
	weft --set driver=ethdev --set "device=$nic_a" --set address=198.18.0.1/24 --set in=lines \
		--set to=198.18.0.2:7400 --set timeout=45s "$pipelines/logs-send.json" &
	sender=$!
	exec {feed}<>lines
	seq 500 >&"$feed"
	await has_lines $log 500
	systemctl kill --signal KILL weft-serve@nic
	seq 501 1000 >&"$feed"
	exec {feed}>&-
	wait "$sender" || die "the sender failed"
	seq 1000 | cmp - $log
	unit_has weft-serve@nic NRestarts 1 || die "the server was not restarted once"
	systemctl stop weft@shared weft-serve@nic
	unit_has weft-serve@nic Result success || die "the stop was not clean"
}
