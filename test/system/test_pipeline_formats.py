"""Lines, records and captures, and filters."""

import subprocess

import pytest

from harness import (KIB, MIB, capture_of, digest, parse_records, plan, random_bytes, records,
                     recv, rings, send, stage, wait_for_size, write)
from network import run

ENQUEUE, DEQUEUE = stage("enqueue", fifo="f"), stage("dequeue", fifo="f", size="16KiB")
EXPRESSIONS = [
    "tcp", "udp port 53", "ip6", "vlan", "vlan and ip", "not arp", "len > 200", "less 80",
    "tcp[tcpflags] & (tcp-syn|tcp-fin) != 0", "ip6 and tcp dst port 80", "ether multicast",
    "ip[8] < 64", "net 10.0.0.0/8", "portrange 1024-50000", "udp[10] & 0x80 = 0", "icmp or icmp6",
    "ether[0] & 1 = 0 and ip[16] >= 192", "ip6[6] = 6 and greater 1000", "src net fe80::/10",
    "vlan and vlan", "ip and ip[2:2] - ((ip[0] & 0xf) << 2) > 60", "udp port 67 and len = 342",
]


def read(format, path="in", **keys):
    return stage("read", path=path, format=format, **keys)


@pytest.mark.threads
def test_records_of_any_length_cross_fifos_and_a_link(weft, tmp_path):
    messages = [random_bytes(size, size) for size in
                (0, 1, 0, 65531, 65532, 3, 5 * MIB, 0, 70 * KIB, *range(900))]
    (tmp_path / "in").write_bytes(records(messages))
    weft.run(plan([read("records"), ENQUEUE], [DEQUEUE, send()],
                  [recv(), stage("enqueue", fifo="g")],
                  [stage("dequeue", fifo="g", size="1KiB"), write("records")], links=rings()))
    assert digest((tmp_path / "out").read_bytes()) == digest(records(messages))


def test_lines_keep_their_bytes_and_only_a_written_line_is_ended(weft, tmp_path):
    lines = [b"\xef\xbb\xbfa\r\n", b"\n", b"\0\xff\n", b"no end"]
    (tmp_path / "in").write_bytes(b"".join(lines))
    weft.run(plan([read("lines"), write("records")], [read("lines"), write("lines", "ended")]))
    assert parse_records((tmp_path / "out").read_bytes()) == lines
    assert (tmp_path / "ended").read_bytes() == b"".join(lines) + b"\n"


@pytest.mark.parametrize("format, data, reason", [
    ("lines", b"short\n" + bytes(2000), "line 2 is longer than the limit of 1KiB"),
    ("records", records([b"a"]) + b"text", "record 2 is longer than the limit of 1KiB"),
    ("records", records([b"a", b"bc"])[:-1], "it ends within record 2"),
    ("pcap", b"", "truncated dump file"),
])
def test_a_bad_input_fails_with_its_place(weft, tmp_path, format, data, reason):
    (tmp_path / "in").write_bytes(data)
    weft.start(plan([read(format, size="1KiB"), write(format)])).expect(1, reason)
    assert not (tmp_path / "out").exists()


@pytest.mark.threads
def test_long_lines_of_two_senders_never_interleave(weft, tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes((name.encode() * 5 * MIB + b"\n") * 3)
    weft.run(plan([read("lines", "a"), ENQUEUE], [read("lines", "b"), ENQUEUE],
                  [DEQUEUE, write("lines")]))
    lines = (tmp_path / "out").read_bytes().split()
    assert sorted((len(line), len(set(line))) for line in lines) == [(5 * MIB, 1)] * 6


def test_a_sender_is_confirmed_under_the_final_name_while_another_goes_on(weft, tmp_path):
    (tmp_path / "in").write_bytes(b"first\n")
    process = weft.start(plan([read("lines"), ENQUEUE], [read("lines", "-"), ENQUEUE],
                              [DEQUEUE, write("lines")]), stdin=subprocess.PIPE)
    wait_for_size(tmp_path / "out", 6)
    process.popen.communicate(b"second")
    process.expect(0)
    assert (tmp_path / "out").read_bytes() == b"first\nsecond\n"


@pytest.mark.parametrize("theirs, ours, reason", [
    ("bytes", "lines", "cannot take a file's bytes"), ("lines", "pcap", "expected packets")])
def test_a_sender_of_the_wrong_kind_is_told_why(weft, tmp_path, theirs, ours, reason):
    (tmp_path / "in").write_bytes(b"text\n")
    process = weft.start(plan([read(theirs), send()], [recv(), write(ours)], links=rings()))
    assert all(reason in each["error"] for each in process.expect(1).report["pipelines"])
    assert not list(tmp_path.glob("out*"))


def test_link_types_are_never_mixed_in_a_capture(weft, tmp_path):
    for name, link_type in ("a", 1), ("b", 101):
        (tmp_path / name).write_bytes(capture_of([(1, b"x")], link_type))
    weft.start(plan([read("pcap", "a"), ENQUEUE], [read("pcap", "b"), ENQUEUE],
                    [DEQUEUE, write("pcap")])).expect(1, "its link type is")


@pytest.mark.parametrize("packets", [[], [(1, b""), ((2 ** 32 - 1) * 10 ** 9 + 999999999, b"x")]])
def test_an_empty_or_late_capture_keeps_its_link_type_and_times(weft, tmp_path, packets):
    (tmp_path / "in").write_bytes(capture_of(packets, 101))
    weft.run(plan([read("pcap"), send()], [recv(), write("pcap")], links=rings()))
    assert (tmp_path / "out").read_bytes() == capture_of(packets, 101)


def test_a_piped_capture_comes_out_packet_by_packet(weft):
    capture = capture_of([(7, b"packet")])
    process = weft.start(plan([read("pcap", "-"), write("pcap", "-")]), stdin=subprocess.PIPE,
                         stdout=subprocess.PIPE)
    for part in capture[:24], capture[24:]:
        process.feed(part)
        assert process.popen.stdout.read(len(part)) == part
    process.popen.terminate()
    process.expect(0)


@pytest.mark.parametrize("format, old, new, both", [
    ("lines", b"torn", b"new\n", b"torn\nnew\n"),
    ("records", records([b"a"]), records([b"b"]), records([b"a", b"b"])),
    ("records", records([b"a", b"torn"])[:-1], records([b"b"]), None),
    ("pcap", capture_of([(1, b"a")]), capture_of([(2, b"b")]), capture_of([(1, b"a"), (2, b"b")])),
    ("pcap", capture_of([], 101), capture_of([(2, b"b")]), None),
], ids=["lines", "records", "torn records", "pcap", "another link type"])
def test_an_append_starts_at_a_boundary_or_is_refused(weft, tmp_path, format, old, new, both):
    (tmp_path / "in").write_bytes(new)
    (tmp_path / "out").write_bytes(old)
    process = weft.start(plan([read(format), write(format, append=True)]))
    process.expect(*([0] if both else [1, "cannot add to out"]))
    assert (tmp_path / "out").read_bytes() == (both or old)


@pytest.mark.parametrize("name", ["DnsPackets.pcap", "VlanPackets.pcap", "sll2.pcap",
                                  "four_ipv6_http_streams.pcap", "one-interface.pcapng"])
def test_filter_keeps_what_tcpdump_keeps(weft, captures, tmp_path, name):
    def tcpdump(expression):
        with (captures / name).open("rb") as capture:
            return subprocess.run(["tcpdump", "--nano", "-r-", "-w-", expression], stdin=capture,
                                  capture_output=True)

    kept = {expression: tcpdump(expression) for expression in EXPRESSIONS}
    usable = [expression for expression in EXPRESSIONS if kept[expression].returncode == 0]
    # Some speak of Ethernet, which these two lack.
    assert len(usable) >= (15 if name.startswith(("sll2", "four")) else 20)
    weft.run(plan(*([read("pcap", captures / name), stage("filter", expression=expression),
                     write("pcap", f"out{index}")] for index, expression in enumerate(usable))))
    for index, expression in enumerate(usable):
        ours, theirs = (tmp_path / f"out{index}").read_bytes(), kept[expression].stdout
        assert digest(ours[20:]) == digest(theirs[20:]), expression
    assert len({kept[expression].stdout for expression in usable}) > 1


def test_an_expression_that_does_not_suit_the_link_type_is_an_error(weft, captures):
    weft.start(plan([read("pcap", captures / "sll2.pcap"), stage("filter", expression="vlan"),
                     stage("discard")])).expect(1, "link type 276", "no VLAN support")


def test_balance_keeps_each_conversation_on_one_branch(weft, captures, tmp_path):
    names = list("abc")
    weft.run(plan([read("pcap", captures / "DnsPackets.pcap"),
                   stage("balance", to=names, by="flow")],
                  *([stage("dequeue", fifo=name), write("pcap", name)] for name in names)))
    fields = ["-eip.addr", "-eipv6.addr", "-eudp.port"]
    seen = [{frozenset(line.replace(",", " ").split()) for line in
             run("tshark", "-nr", tmp_path / name, "-Tfields", *fields).splitlines()}
            for name in names]
    assert all(len(flows) > 5 for flows in seen)
    assert len(set.union(*seen)) == sum(map(len, seen))
