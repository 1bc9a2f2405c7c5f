"""weft-ctl keygen, and key_file on real links."""

import json
import os
import re
import subprocess

import pytest

from harness import (CONFIG, FAULTS, MIB, SOCKETS, digest, plan, random_bytes, recv, rings, send,
                     stage)

DATA = random_bytes(MIB)


@pytest.fixture
def keygen(build_dir, tmp_path):
    (tmp_path / "in").write_bytes(DATA)

    def keygen(*arguments, **keys):
        return subprocess.run([build_dir / "app/ctl/weft-ctl", "keygen", *arguments], cwd=tmp_path,
                              capture_output=True, text=True, **keys)

    for name in "ab":
        assert keygen(name).returncode == 0
    return keygen


def test_keygen_writes_a_private_random_key_and_never_overwrites(keygen, tmp_path):
    key = (tmp_path / "a").read_text()
    assert re.fullmatch("[0-9a-f]{64}\n", key) and key != (tmp_path / "b").read_text()
    assert keygen("c", umask=0).stdout == "" and (tmp_path / "c").stat().st_mode & 0o777 == 0o600
    (tmp_path / "link").symlink_to("nowhere")
    for name in "a", "link":
        refusal = keygen(name)
        assert refusal.returncode == 1 and "File exists" in refusal.stderr
    assert (tmp_path / "a").read_text() == key and not (tmp_path / "nowhere").exists()
    assert keygen().returncode == keygen("x", "y").returncode == 2


@pytest.mark.parametrize("libraries", [("openssl", ""), ("", "openssl")])
def test_a_file_crosses_hosts_sealed_whichever_library_each_uses(
        weft, network, keygen, tmp_path, libraries):
    near, far = network.host(0), network.host(1, dpdk=True)
    network.router.add_rules("forward", lost=("numgen inc mod 29 == 20", "drop"))
    key = (tmp_path / "a").read_text().strip()
    (tmp_path / "typed").write_text(f"  {key.upper()}\r\n")
    (tmp_path / "typed").chmod(0o644)
    (tmp_path / "in").write_bytes(b"a secret. " * 30000)
    ends = [(far, "recv", {"out": "out", "key_file": "b", "spare_key_file": "a", "driver": "ethdev",
                           "device": "net_af_packet0,iface=eth0", "gateway": far.lan.address[4],
                           "address": f"{far.address[4]}/24"}),
            (near, "send", {"in": "in", "key_file": "typed", "spare_key_file": "none",
                            "to": f"{far.address[4]}:7400"})]
    with near.capture(tmp_path / "cable"):
        processes = [weft.start(CONFIG / f"{name}.json", prefix=host.prefix,
                                settings={"timeout": "30s", **settings},
                                env={**os.environ, "WEFT_CIPHER_LIBRARY": library})
                     for (host, name, settings), library in zip(ends, libraries)]
        for process in processes:
            process.expect(0)
    assert (tmp_path / "out").read_bytes() == (tmp_path / "in").read_bytes()
    cable = (tmp_path / "cable").read_bytes()
    assert len(cable) > 300000 and b"secret" not in cable and bytes.fromhex(key) not in cable
    assert ["other users can read" in process.log for process in processes] == [False, True]
    for process in processes:
        assert key not in (process.log + json.dumps(process.report)).lower()


@pytest.mark.parametrize("ours, theirs", [("a", "b"), ("none", "a"), ("a", "none")])
def test_a_wrong_or_missing_key_delivers_nothing(weft, keygen, tmp_path, port, ours, theirs):
    (tmp_path / "out").write_bytes(b"untouched")
    receiver = weft.start(CONFIG / "recv.json", settings={"out": "out", "port": port,
                                                          "key_file": theirs})
    weft.start(CONFIG / "logs-send.json", settings={
        "in": "in", "to": f"127.0.0.1:{port}", "key_file": ours,
        "timeout": "30s"}).expect(1, "refused", "key")
    receiver.popen.terminate()
    assert receiver.expect(0, "wrong or missing key").report["workers"][0]["connects_wrong_key"] > 0
    assert [path.read_bytes() for path in tmp_path.glob("out*")] == [b"untouched"]


@pytest.mark.threads
def test_keys_work_with_faults_on_a_port_that_lcores_share(weft, keygen, port):
    links = {name: {**link, "key_file": "a", "impair": FAULTS} for name, link in SOCKETS.items()}
    weft.run(plan({"lcore": [0, 1], "stages": [stage("generate", size=3000, count=500),
                                               send(to=f"127.0.0.1:{port}")]},
                  {"lcore": [2, 3], "stages": [recv(port=port, peers=2),
                                               stage("verify", count=500)]}, links=links))


def test_a_file_crosses_rings_with_a_key(weft, keygen, tmp_path):
    weft.run(plan([stage("read", path="in"), send()], [recv(), stage("write", path="out")],
                  links=rings(key_file="a", impair=FAULTS)))
    assert digest((tmp_path / "out").read_bytes()) == digest(DATA)


@pytest.mark.parametrize("settings, words", [
    ({"key_file": ""}, 'key_file: empty; expected a file from weft-ctl keygen'),
    ({"key_file": "missing"}, "cannot read the key file missing"),
    ({"key_file": "in"}, "in is not a key file"),
    ({"spare_key_file": "a", "key_file": "none"}, "a spare key needs a key_file"),
    ({"key_file": "a", "out": "a"}, "the same file"),
])
def test_a_doubtful_key_never_falls_back_to_plain_text(weft, keygen, settings, words):
    weft.start(CONFIG / "recv.json", settings=settings).expect(2, words)


@pytest.mark.parametrize("name", ["key_file", "spare_key_file"])
def test_a_key_given_in_place_of_its_file_is_not_repeated(weft, keygen, tmp_path, name):
    key = (tmp_path / "a").read_text().strip()
    process = weft.start(CONFIG / "recv.json", settings={"key_file": "a", name: key})
    assert key not in process.expect(2, f".{name}: this looks like a key").log


@pytest.mark.parametrize("link", ["ring", "memif", "socket"])
def test_weft_perf_compares_encrypted_with_plain(build_dir, link):
    report = json.loads(subprocess.check_output(
        [build_dir / "app/perf/weft-perf", "--link", link, "--mode", "rpc", "--size", "3000",
         "--encrypt", "--raw", "--loss", "0.01", "--time", "0.1", "--json"]))
    assert report["errors"] == 0 and report["encrypt_ratio"] > 0 < report["plain"]["msgs_per_s"]
