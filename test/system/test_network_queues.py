"""Two weft processes with several lcores each, whose packets arrive on arbitrary queues."""

import uuid

import pytest

from harness import KIB, digest, plan, random_bytes, stage, wait_until

LCORES = range(4)
FILES = [random_bytes(512 * KIB, seed) for seed in LCORES]
TIMEOUT = "30s"


def link(device, number):
    return {"net": {"driver": "ethdev", "device": device, "address": f"198.18.0.{number}/24"}}


def receivers(links):
    return plan(*({"lcore": lcore, "stages": [
        stage("recv", port=7400 + lcore, peers=1, timeout=TIMEOUT),
        stage("write", path=f"out{lcore}"),
    ]} for lcore in LCORES), links=links)


def senders(directory, links):
    """Each sends to another lcore than its own, so queues that are joined one to one miss."""
    for lcore in LCORES:
        (directory / f"in{lcore}").write_bytes(FILES[lcore])
    return plan(*({"lcore": (lcore + 1) % len(LCORES), "stages": [
        stage("read", path=f"in{lcore}"),
        stage("send", to=f"198.18.0.2:{7400 + lcore}", timeout=TIMEOUT),
    ]} for lcore in LCORES), links=links)


def expect_forwarded_delivery(directory, *processes):
    for process in processes:
        process.expect(0)
        assert len(process.report["workers"]) == len(LCORES)
        assert process.report["links"]["net"]["packets_forwarded"] > 0
    for lcore in LCORES:
        assert digest((directory / f"out{lcore}").read_bytes()) == digest(FILES[lcore])


@pytest.mark.parametrize("queues", [2, 4])
def test_files_cross_from_vhost_to_virtio_user_on_four_lcores(weft, tmp_path, queues):
    # Relative, since a socket's path must be short.
    path = f"vhost-{uuid.uuid4().hex[:8]}"
    sender = weft.start(senders(tmp_path, link(f"net_vhost0,iface={path},queues={queues}", 1)))
    wait_until(lambda: (tmp_path / path).exists() or sender.popen.poll() is not None, "it listens")
    receiver = weft.start(receivers(link(f"net_virtio_user0,path={path},queues={queues}", 2)))
    expect_forwarded_delivery(tmp_path, sender, receiver)


@pytest.mark.parametrize("device", ["net_af_packet0,iface=eth0,qpairs=4", "net_af_xdp0,iface=eth0"],
                         ids=["hashed_queues", "single_queue"])
def test_four_lcores_share_a_veth(network, weft, tmp_path, device):
    near, far = network.host(dpdk=True), network.host(dpdk=True)
    receiver = weft.start(receivers(link(device, 2)), prefix=far.prefix)
    sender = weft.start(senders(tmp_path, link(device, 1)), prefix=near.prefix)
    expect_forwarded_delivery(tmp_path, sender, receiver)


def test_lcores_that_listen_on_one_port_share_its_senders(network, weft):
    near, far = network.host(dpdk=True), network.host(dpdk=True)
    device = "net_af_packet0,iface=eth0,qpairs=4"
    messages = {"size": 1000, "count": 500}
    receiver = weft.start(plan({"lcore": list(LCORES), "stages": [
        stage("recv", port=7400, peers=16, timeout=TIMEOUT), stage("verify", **messages),
    ]}, links=link(device, 2)), prefix=far.prefix)
    weft.run(plan(*[{"lcore": list(LCORES), "stages": [
        stage("generate", **messages), stage("send", to="198.18.0.2:7400", timeout=TIMEOUT),
    ]}] * 4, links=link(device, 1)), prefix=near.prefix)
    receiver.expect(0)
    shares = [receiver.counters(copy, 0)["senders"] for copy in LCORES]
    assert sum(shares) == 16 and max(shares) < 16
