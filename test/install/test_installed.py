"""Weft as an ordinary user finds it after either way of installing, with no sources in sight."""

import json
import re

import pytest

from machine import ROOT

# Starts a server, and returns once it has said that it listens.
SERVE = """
serve() {
    "$@" 2>log & server=$!
    until grep -qs listening log; do kill -0 $server; sleep 0.01; done
}
"""


@pytest.fixture(scope="session")
def examples(installed):
    """The directory of the compiled examples."""
    return installed.shell("""
        for source in $prefix/share/doc/weft/examples/*.c; do
            cc -Wall -Werror $source $(pkg-config --cflags --libs weft) -o $(basename $source .c)
        done
        pwd""", prefix=installed.prefix).strip()


def test_user_is_ordinary_and_finds_only_what_was_installed(installed):
    assert installed.shell("""
        ((EUID != 0))
        [[ ! -e $checkout/meson.build ]]
        command -v weft weft-perf weft-ctl weft-rsh
        pkg-config --variable=prefix weft""", checkout=ROOT).split() == [
        *(f"{installed.prefix}/bin/{name}"
          for name in ("weft", "weft-perf", "weft-ctl", "weft-rsh")),
        installed.prefix]


def test_file_crosses_a_lossy_dpdk_link(installed):
    installed.shell("""
        head -c 2M /dev/urandom >original
        weft --set in=original --set out=copy $prefix/share/weft/pipelines/demo.json
        cmp original copy""", prefix=installed.prefix)


def test_pipe_crosses_between_two_processes_with_a_key(installed):
    installed.shell("""
        head -c 2M /dev/urandom >original
        weft-ctl keygen key
        weft --set key_file=key --set out=copy $pipelines/recv.json & receiver=$!
        until ss -Hlun sport 7400 | grep -q .; do kill -0 $receiver; sleep 0.01; done
        weft --set key_file=key $pipelines/send.json <original
        wait $receiver
        cmp original copy""", pipelines=f"{installed.prefix}/share/weft/pipelines")


def test_perf_measures_memif(installed):
    result = json.loads(installed.shell("weft-perf --link memif --mode rpc --time 0.1 --json"))
    assert result["errors"] == 0 and result["msgs_per_s"] > 0


def test_libfabric_finds_the_provider(installed):
    assert "provider: weft" in installed.shell("""
        providers=$(pkg-config --variable=libdir weft)/libfabric
        grep -q "'$providers'" $prefix/bin/weft-mpirun
        [[ $prefix == /usr ]] || export FI_PROVIDER_PATH=$providers
        FI_WEFT_IFACE=lo fi_info -p weft""", prefix=installed.prefix)


def test_every_pipeline_and_the_programs_own_schema_are_installed(installed):
    pipelines = {path.name for path in (ROOT / "config").glob("*.json")} - {"schema.json"}
    data = f"{installed.prefix}/share/weft"
    assert set(installed.as_root("ls", f"{data}/pipelines").split()) == pipelines
    assert (json.loads(installed.as_root("cat", f"{data}/schema.json"))
            == json.loads(installed.shell("weft --schema")))


@pytest.mark.parametrize("program", ["weft", "weft-perf", "weft-ctl", "weft-mpirun", "weft-rsh"])
def test_man_page_has_every_option_of_the_help(installed, program):
    options = set(re.findall(r"--[a-z][a-z-]*", installed.shell(f"{program} --help")))
    page = installed.shell(f"zcat -f {installed.prefix}/share/man/man1/{program}.1*")
    assert ".SH SYNOPSIS" in page and f'.TH {program.upper()} "1"' in page
    assert options and options <= set(re.findall(r"--[a-z][a-z-]*", page.replace("\\-", "-")))


def test_unit_starts_the_installed_program_as_a_user_that_is_declared(installed):
    unit = installed.as_root("cat", f"{installed.prefix}/lib/systemd/system/weft@.service")
    users = installed.as_root("cat", f"{installed.prefix}/lib/sysusers.d/weft.conf")
    assert f"\nExecStart={installed.prefix}/bin/weft " in unit
    assert "\nUser=weft\n" in unit and users.startswith("u weft ")


def test_serving_unit_shares_a_port_with_its_group(installed):
    """No systemd runs here, so a shell runs the unit's commands, with its specifiers filled in."""
    path = f"{installed.prefix}/lib/systemd/system/weft-serve@.service"
    unit = installed.as_root("cat", path).replace("\\\n", "")
    unit = unit.replace("%t", "/run").replace("%i", "nic").replace("$$", "$")
    keys = dict(re.findall(r"^(\w+)=(.*)", unit, re.MULTILINE))
    installed.as_root("bash", "-ec", f"""
        systemd-sysusers
        systemd-analyze verify --man=no {path.replace("@", "@nic")}
        export {keys["Environment"]} DEVICE=net_memif0,role=server ADDRESS=198.18.0.1/24
        mkdir /run/{keys["RuntimeDirectory"]}
        {keys["ExecStart"]} >/dev/null 2>&1 &
        export MAINPID=$!
        trap 'kill $MAINPID; wait $MAINPID' EXIT
        {keys["ExecStartPost"]}
        client() {{
            setpriv --reuid=nobody --regid=$1 --clear-groups weft --set driver=shared \\
                --set device=/run/weft-serve/nic --set address= ${{@:3}} \\
                {installed.prefix}/share/weft/pipelines/$2.json
        }}
        client nogroup send 2>&1 | grep -q 'may not attach'
        client weft recv >/run/copy & receiver=$!
        client weft send --set to=localhost:7400 </bin/bash
        wait $receiver
        cmp /run/copy /bin/bash""")


def test_dissector_is_among_wiresharks_plugins(installed):
    plugin = installed.shell("cat $(pkg-config --variable=libdir weft)/wireshark/plugins/weft.lua")
    assert plugin == (ROOT / "wireshark/weft.lua").read_text()


def test_echo_pair_works(installed, examples):
    assert installed.shell(SERVE + """
        serve $examples/echo_server socket 127.0.0.1 7401
        $examples/echo_client socket 127.0.0.1 127.0.0.1:7401 hello world
        kill $server; wait $server""", examples=examples) == "hello\nworld\n"


def test_key_value_pair_works(installed, examples):
    assert installed.shell(SERVE + """
        serve $examples/kv_server socket 127.0.0.1 7410 2
        $examples/kv_client socket 127.0.0.1 127.0.0.1 7410 set a 1 set b 2 get b get a
        kill $server; wait $server""", examples=examples) == "2\n1\n"


def test_custom_stage_works(installed, examples):
    pipeline = json.dumps({"pipelines": [{"stages": [
        {"type": "read", "path": "-", "format": "lines"},
        {"type": "grep", "text": "7"},
        {"type": "write", "path": "-", "format": "lines"}]}]})
    assert installed.shell("""
        echo "$pipeline" >grep.json
        seq 20 | $examples/custom_stage grep.json""",
                           examples=examples, pipeline=pipeline) == "7\n17\n"


def test_application_with_its_own_eal_works(installed, examples):
    assert installed.shell(SERVE + """
        cc $prefix/share/doc/weft/examples/dpdk/own_eal.c $(pkg-config --cflags --libs weft libdpdk)
        serve $examples/echo_server net_memif0,role=server,socket=echo 198.18.0.2/24 7
        cpus=$(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
        ./a.out --lcores "(0,1)@($cpus)" --no-huge -m 256 --no-pci --no-shconf --no-telemetry \\
            --vdev net_memif0,role=client,socket=echo -- 198.18.0.1/24 198.18.0.2:7 | tail -1
        kill $server; wait $server""", examples=examples,
                           prefix=installed.prefix).startswith("100 echoes on lcore 1,")
