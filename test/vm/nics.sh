# shellcheck shell=bash disable=SC2154
# Tests on two NICs that are cabled together, for test/vm/guest, which sets the variables.

# start_receiver [WEFT_ARGUMENT]...
start_receiver() {
	rm -f copy copy.partial
	"$weft" "$@" --set "device=$nic_b" --set out=copy --report recv.report "$here/recv.json" &
	receiver=$!
}

start_sender() {
	"$weft" --set "device=$nic_a" --set in=original --report send.report "$@" "$here/send.json" \
		2> >(tee send.log >&2) &
	sender=$!
}

finish_transfer() {
	wait "$sender" || die "the sender failed"
	wait "$receiver" || die "the receiver failed"
	cmp original copy
}

has_arrived() {
	[[ -e copy.partial ]] && (($(stat -c %s copy.partial) >= $1))
}

# The first value of a key in a JSON file.
value_of() {
	grep -m 1 -oP "\"$1\": *\K\d+" "$2"
}

set_link() {
	ask_qemu set_link "{\"name\": \"$1\", \"up\": $2}"
}

a_file_crosses_over_ipv6() {
	start_receiver --set address=2001:db8::2/64
	start_sender --set address=2001:db8::1/64 --set 'to=[2001:db8::2]:7400'
	finish_transfer
}

jumbo_frames_cross() {
	start_receiver --set mtu=9000
	start_sender --set mtu=9000
	finish_transfer
	(($(value_of segments_received recv.report) < $(stat -c %s original) / 4000)) ||
		die "the frames were not long"
}

a_sender_waits_for_a_late_link() {
	start_receiver
	set_link a false
	rm -f send.log
	start_sender --set connect_timeout=5s
	await grep -qs "waiting for it to come up" send.log
	sleep 6
	set_link a true
	finish_transfer
}

a_transfer_on_hugepages_outlasts_a_pulled_cable() {
	mkfifo pipe
	start_receiver
	start_sender --set in=pipe
	exec {feed}<>pipe
	head -c 1M original >&"$feed" &
	await has_arrived $((1 << 20))
	(($(</sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages) < hugepages)) ||
		die "no hugepage is in use"

	set_link b false
	tail -c +$(((1 << 20) + 1)) original >&"$feed" &
	exec {feed}>&-
	sleep 1
	(($(stat -c %s copy.partial) == 1 << 20)) || die "data crossed the pulled cable"
	set_link b true
	finish_transfer
}

the_card_qualifies() {
	local listener

	"$perf" --listen --one-off --device "$nic_b" --address 198.18.0.2/24 --mtu 9000 2>listen.log &
	listener=$!
	await grep -qs listening listen.log
	"$perf" --qualify --connect 198.18.0.2 --device "$nic_a" --address 198.18.0.1/24 --mtu 9000 \
		--time 10 | tee qualify.report || die "the card does not qualify"
	wait "$listener" || die "the listener failed"
}

# Naps would be up to 4 ms late, but would pass. So the worker's sleeps are counted too.
four_queues_work_and_interrupts_wake_a_worker() {
	local before

	the_card_qualifies
	grep -q "receive interrupts on" qualify.report || die "there are no interrupts"
	grep -qE "queues .* 128 of 128 .* queue:( [0-9]+){4}$" qualify.report || die "not four queues"

	mkfifo slow
	start_receiver
	start_sender --set in=slow
	exec {feed}<>slow
	head -c 1M original >&"$feed"
	await has_arrived $((1 << 20))
	sleep 1
	before=$(grep -oP '^voluntary_ctxt_switches:\s*\K\d+' "/proc/$receiver/status")
	sleep 2
	(($(grep -oP '^voluntary_ctxt_switches:\s*\K\d+' "/proc/$receiver/status") < before + 100)) ||
		die "the idle receiver naps"
	tail -c +$(((1 << 20) + 1)) original >&"$feed"
	exec {feed}>&-
	finish_transfer
}

# fails_naming WORDS [PREFIX]...: a start must fail in these words, which the doctor uses too.
fails_naming() {
	! "${@:2}" "$weft" --set "device=$nic_a" --set in=original "$here/send.json" 2>failure ||
		die "weft started"
	"${@:2}" "$ctl" doctor >findings || true
	grep -qF "$1" failure || die "no \"$1\" in: $(cat failure)"
	grep -qF "$1" findings || die "no \"$1\" in: $(cat findings)"
}

the_doctor_and_a_failed_start_name_what_is_missing() {
	"$ctl" doctor >findings || die "a ready machine has problems: $(cat findings)"
	grep -q "^ok .*$nic_a is bound to vfio-pci$" findings || die "no NIC in: $(cat findings)"
	fails_naming "(memlock) is limited to 64 KiB" \
		prlimit --memlock=65536 setpriv --bounding-set -ipc_lock
	echo 4 >/proc/sys/vm/nr_hugepages
	fails_naming "8 of 8 MiB of hugepages are free"
	echo "$hugepages" >/proc/sys/vm/nr_hugepages
	echo "$nic_a" >/sys/bus/pci/drivers/vfio-pci/unbind
	fails_naming "$nic_a is bound to no driver"
}

# With two lcores, the main one would get only the first node's CPU.
lcores_start_on_the_node_that_has_hugepages() {
	(($(<"/sys/bus/pci/devices/$nic_b/numa_node") == 1)) || die "the NIC is not on node 1"
	start_receiver --set lcore=1
	start_sender
	finish_transfer
}

is_refused() {
	! "$@" --set "device=$nic_a" --set in=original "$here/send.json" 2>failure || die "weft started"
	grep -q "the main lcore must run on a NUMA node that has hugepages" failure ||
		die "no cause in: $(cat failure)"
}

a_main_lcore_without_hugepages_is_refused() {
	is_refused taskset -c 0 "$weft"
	is_refused "$weft" -l 0 --
}
