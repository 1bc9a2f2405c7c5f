"""Who may connect to a recv, and what it says about them."""

import re

import pytest

from harness import CONFIG, SOCKETS, plan, recv, stage, wait_until

OPEN = "anyone who can reach port 7400 may connect"


@pytest.mark.parametrize("recipe, name", [("recv", "allow"), ("logs-recv", "allow"),
                                          ("recv", "address"), ("feed-send", "feed_address"),
                                          ("replay", "expression")])
def test_an_empty_setting_that_would_let_in_everything_is_refused(weft, recipe, name):
    weft.start(CONFIG / f"{recipe}.json", settings={name: ""}).expect(2, f"--set {name} is empty")


def test_an_empty_setting_is_followed_through_variables(weft, port):
    file = {"vars": {"allow": "${net}", "net": "::1", "more": "${none}", "none": "x"},
            **plan([recv(port=port, allow="${allow}${more}"), stage("discard")], links=SOCKETS)}
    weft.start(file, settings={"net": "", "none": ""}).expect(2, "allow: --set ", " is empty")
    process = weft.start(file, settings={"none": ""})
    process.wait_until_running()
    process.popen.terminate()
    process.expect(0)


@pytest.mark.parametrize("link, keys, warnings", [
    ({"address": "own"}, {}, 1), ({"address": "0.0.0.0"}, {}, 1), ({}, {}, 1),
    ({"address": "127.0.0.1"}, {}, 0), ({"address": "::1"}, {}, 0),
    ({"address": "own"}, {"allow": "198.18.0.0/24"}, 0),
    ({"address": "own", "key_file": "key"}, {}, 0)])
def test_a_listener_that_is_open_to_the_network_says_so_once(weft, network, tmp_path, link, keys,
                                                             warnings):
    host = network.host()
    (tmp_path / "key").write_text("1" * 64)
    link = {key: host.address[4] if value == "own" else value for key, value in link.items()}
    process = weft.start(plan({"lcore": [0, 1], "stages": [recv(**keys), stage("discard")]},
                              links={"b": {"driver": "socket", **link}}), prefix=host.prefix)
    wait_until(lambda: host.has_udp_port(7400), "it listens")
    process.popen.terminate()
    assert process.expect(0).log.count(OPEN) == warnings


def test_each_sender_of_a_file_is_named(loopback, tmp_path):
    (tmp_path / "in").write_bytes(b"line\n")
    receiver = loopback.receive(stage("discard"), peers=3)
    for format, path in ("bytes", "in"), ("lines", "in"), ("bytes", "/dev/null"):
        loopback.send(stage("read", path=path, format=format)).expect(0)
    assert re.findall(r"receiving (.*) from 127.0.0.1:\d+", receiver.expect(0).log) == [
        "a file's bytes", "lines", "a file's bytes"]
