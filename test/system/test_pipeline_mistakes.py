"""The command line, the forms that a pipeline file may take, and what is said of mistakes."""

import json
import os
import re
import subprocess
from xml.etree import ElementTree

import jsonschema
import pytest

from harness import (CONFIG, DEADLINE_SECONDS, REQUIRED_SETTINGS, ROOT, plan, recv, rings, send,
                     stage)

GENERATE, DISCARD = stage("generate", count=1), stage("discard")
READ, WRITE = stage("read", path="in"), stage("write", path="out")
RING = rings()["a"]
LINES, CAPTURE = (stage("read", path="in", format=name) for name in ("lines", "pcap"))
SHIPPED = sorted(set(CONFIG.glob("*.json")) - {CONFIG / "schema.json"})


@pytest.fixture
def command(build_dir, tmp_path):
    (tmp_path / "in").write_bytes(b"input")

    def run(*arguments, file=None, **keys):
        if file is not None:
            text = file if isinstance(file, bytes) else json.dumps(file).encode()
            (tmp_path / "p.json").write_bytes(text)
            arguments += ("p.json",)
        keys.setdefault("stdout", subprocess.PIPE)
        return subprocess.run([build_dir / "app/weft/weft", *arguments], cwd=tmp_path, text=True,
                              stdin=subprocess.DEVNULL, stderr=subprocess.PIPE,
                              timeout=DEADLINE_SECONDS, **keys)

    return run


def assert_refused(result, *phrases):
    assert result.returncode == 2, result.stderr
    assert not result.stdout
    assert result.stderr.startswith("weft: p.json: ") and result.stderr.count("\n") == 1
    for phrase in phrases:
        assert phrase in result.stderr


def generating(**keys):
    return plan([stage("generate", **keys), DISCARD])


def sending(**keys):
    return plan([GENERATE, send(**keys)], links=rings())


def linked(**keys):
    return plan([GENERATE, DISCARD], links={**rings(), "a": {**RING, **keys}})


def placed(lcore, *stages):
    return {"lcore": lcore, "stages": list(stages)}


def fifo(kind, name):
    return stage(kind, fifo=name)


FIRST, SECOND = "pipelines[0].stages[0]", "pipelines[0].stages[1]"
MISTAKES = {
    "empty file": (b"", "line 1, column 0"),
    "syntax": (b'{\r\n "pipelines": [,]\r\n}', "line 2, column 16"),
    "duplicate key": (b'{"links": {}, "links": {}}', "duplicate object key near '\"links\"'"),
    "UTF-16": ('{"pipelines": []}'.encode("utf-16"), "expected UTF-8"),
    "huge file": (b" " * (2 << 20), "at most 1MiB"),
    "deep nesting": (b"[" * 100 + b"]" * 100, "nesting at most 16 deep"),
    "not an object": ([], "top level: expected an object, not a list"),
    "no pipelines": ({}, "pipelines: missing"),
    "empty pipelines": (plan(), "pipelines: expected at least one"),
    "too many pipelines": (plan(*[[GENERATE, DISCARD]] * 257), "at most 256 pipelines"),
    "too many stages": (plan([GENERATE] * 33), "at most 32 stages"),
    "unknown key": (generating(cuont=1), f'{FIRST}.cuont: unknown key; did you mean "count"?'),
    "far-off key": (generating(xyzzy=1), 'expected "type", "size", "count", "duration" or'),
    "key with a newline": (generating(**{"a\nb": 1}), f"{FIRST}.a?b: unknown key"),
    "unknown stage": (plan([stage("raed")]), f'{FIRST}.type: unknown type "raed"; did you mean'),
    "no type": (plan([{}]), f"{FIRST}.type: missing"),
    "missing key": (plan([stage("read"), DISCARD]), f"{FIRST}.path: missing"),
    "wrong type": (generating(count=[1]), f"{FIRST}.count: expected a whole number"),
    "null": (generating(count=None), "not null"),
    "negative": (generating(count=-1), "from 0 up, not -1"),
    "fractional": (generating(count=1.5), "not 1.5"),
    "decimal comma": (generating(count="1,000"), 'not "1,000"'),
    "ambiguous unit": (generating(size="64K"), "a unit such as KiB"),
    "too long": (generating(size="65MiB"), 'from 0 to 64MiB, not "65MiB"'),
    "unknown choice": (sending(mode="bufered"), f'{SECOND}.mode: unknown mode "bufered"; did'),
    "short timeout": (sending(timeout="1ms"), "from 10ms to 1h"),
    "small arena": (plan([READ, send(arena="4KiB")], links=rings()), "to hold a message of 64KiB"),
    "unknown link": (sending(link="c"), f'{SECOND}.link: there is no link "c"; expected "a" or'),
    "no port": (sending(to="198.18.0.2"), f"{SECOND}.to: "),
    "unreachable peer": (sending(to="198.19.0.2:1"), f"{SECOND}.to: "),
    "port range": (plan([recv(port=70000), DISCARD], links=rings()), "from 1 to 65535"),
    "port in use": (plan([recv(), DISCARD], [recv(), DISCARD], links=rings()),
                    f"pipelines[1].stages[0].port: {FIRST} already listens"),
    "unknown driver": (linked(driver="rnig"), "links.a.driver: "),
    "bad address": (linked(address="198.18.0.300/24"), "links.a.address: "),
    "no address": (plan([recv(link="a"), DISCARD],
                        links={"a": {"driver": "ethdev", "device": "0"}}),
                   "links.a.address: "),
    "far gateway": (linked(gateway="198.19.0.1"), "links.a.gateway: "),
    "vlan range": (linked(vlan=4095), "links.a.vlan: expected a whole number from 1 to 4094"),
    "dscp range": (linked(dscp={"high": 64}), "links.a.dscp.high: expected a whole number from 0"),
    "isolation on a ring": (linked(isolate=False), "links.a.isolate: "),
    "lonely ring": (linked(peer="c"), 'links.a.peer: there is no link "c"'),
    "loss range": (linked(impair={"loss": 5}), "links.a.impair.loss: expected a fraction"),
    "undefined variable": (generating(size="${n}"), f'{FIRST}.size: undefined variable "n"'),
    "unclosed variable": (generating(size="${n"), f"{FIRST}.size: expected a variable's name"),
    "circular variable": ({"vars": {"n": "${n}"}, **generating(size="${n}")}, "depends on itself"),
    "growing variable": ({"vars": {"v0": "x" * 9, **{f"v{i + 1}": f"${{v{i}}}" * 9
                                                     for i in range(9)}},
                          **generating(size="${v9}")}, "under 4096 bytes"),
    "no source": (plan([WRITE, DISCARD]), f'{FIRST}: "write" cannot start a pipeline'),
    "no sink": (plan([READ]), f'{FIRST}: "read" cannot end a pipeline'),
    "sink in the middle": (plan([READ, WRITE, DISCARD]), f'{SECOND}: "write" cannot be in the'),
    "reply to nobody": (plan([READ, stage("reply")]), f'{SECOND}: "reply" has nobody to answer'),
    "no reader": (plan([READ, fifo("enqueue", "f")]), f'{SECOND}.fifo: the FIFO "f" has no reader'),
    "no writer": (plan([fifo("dequeue", "f"), WRITE]), 'the FIFO "f" has no writer'),
    "two readers": (plan([fifo("dequeue", "f"), DISCARD], [fifo("dequeue", "f"), DISCARD]),
                    "expected one reader"),
    "cycle": (plan([READ, fifo("enqueue", "f")], [fifo("dequeue", "f"), fifo("enqueue", "g")],
                   [fifo("dequeue", "g"), fifo("enqueue", "f")]), "is in a cycle"),
    "two peers, one file": (plan([recv(peers=2), WRITE], links=rings()), "would be mixed"),
    "two producers, one file": (plan(placed([0, 1], GENERATE, fifo("enqueue", "f")),
                                     [fifo("dequeue", "f"), WRITE]), "would be mixed"),
    "copies on a port in use": (plan([recv(), DISCARD], placed([0, 1], recv(), DISCARD),
                                     links=rings()), f"{FIRST} already listens"),
    "copies of a read": (plan(placed([0, 1], READ, DISCARD)), '"read" cannot run in copies'),
    "lcore range": (plan(placed(128, READ, WRITE)), "pipelines[0].lcore: expected a whole number"),
    "same name": (plan(*[{"name": "x", "stages": [READ, DISCARD]}] * 2), 'also called "x"'),
    "input is output": (plan([READ, stage("write", path="./in", append=True)]),
                        f'{SECOND}.path: "./in" is the same file as the input at {FIRST}.path'),
    "two outputs": (plan([READ, WRITE], [READ, stage("write", path="./out")]), "the same file"),
    "missing input": (plan([stage("read", path="nope"), WRITE]),
                      f"{FIRST}.path: cannot read nope: No such file"),
    "missing directory": (plan([READ, stage("write", path="no/out")]), "cannot write no/out"),
    "bytes as lines": (plan([READ, stage("write", path="out", format="lines")]),
                       f"{SECOND}: \"write\" cannot take a file's bytes"),
    "lines as a capture": (plan([LINES, stage("write", path="out", format="pcap")]),
                           'cannot take lines in the format "pcap"; expected packets'),
    "filter without packets": (plan([GENERATE, stage("filter", expression="tcp"), DISCARD]),
                               '"filter" cannot take plain messages'),
    "filter behind a FIFO": (plan([LINES, stage("enqueue", fifo="f")],
                                  [stage("dequeue", fifo="f"), stage("filter"), DISCARD]),
                             '"filter" cannot take lines'),
    "bad expression": (plan([CAPTURE, stage("filter", expression="tcp port"), DISCARD]),
                       f"{SECOND}.expression: can't parse filter expression"),
    "pace without times": (plan([stage("read", path="in", pace="recorded"), DISCARD]),
                           f"{FIRST}.pace: only a capture"),
    "reconnect with bytes": (plan([READ, send(reconnect=True)], links=rings()),
                             "\"send\" cannot take a file's bytes"),
    "reconnect with replies": (plan([LINES, send(reconnect=True), DISCARD], links=rings()),
                               "replies could be lost"),
    "rate's unit": (plan([GENERATE, stage("limit", rate="10M"), DISCARD]),
                    f"{SECOND}.rate: expected a rate"),
    "no branches": (plan([GENERATE, stage("tee", to=[])]), "expected a list of the names"),
    "branch without a reader": (plan([GENERATE, stage("tee", to=["f", "g"])],
                                     [stage("dequeue", fifo="f"), DISCARD]),
                                f'{SECOND}.to[1]: the FIFO "g" has no reader'),
    "branch twice": (plan([GENERATE, stage("tee", to=["f", "f"])],
                          [stage("dequeue", fifo="f"), DISCARD]), 'the FIFO "f" once'),
    "cycle through a tee": (plan([stage("dequeue", fifo="f"), stage("tee", to=["g", "f"])],
                                 [stage("dequeue", fifo="g"), DISCARD]), '"f" is in a cycle'),
    "holes in bytes": (plan([READ, stage("tee", to=["f"], on_full="drop")],
                            [stage("dequeue", fifo="f"), WRITE]), "cannot take a file's bytes"),
    "balanced bytes": (plan([READ, stage("balance", to=["f"])],
                            [stage("dequeue", fifo="f"), WRITE]), "cannot take a file's bytes"),
    "packets as bytes": (plan([CAPTURE, WRITE]), 'packets need the "format" "pcap"'),
    "doubtful prefix": (plan([recv(allow=["::1", "198.18.0.1/24"]), DISCARD], links=rings()),
                        'allow: "198.18.0.1/24" could mean one host or its network'),
    "field without by": (plan([GENERATE, stage("balance", to=["f"], offset=2)],
                              [stage("dequeue", fifo="f"), DISCARD]), "offset: has no effect"),
    "command as one string": (plan([stage("run", command="tar c doc"), DISCARD]),
                              f"{FIRST}.command: expected a list of words"),
    "command without a program": (plan([READ, stage("run", command=["", "x"])]),
                                  f"{SECOND}.command: expected a list of words"),
    "output is a directory": (plan([READ, stage("write", path=".")]), "Is a directory"),
}


@pytest.mark.parametrize("file, phrase", MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_gets_one_line_and_touches_nothing(command, tmp_path, file, phrase):
    assert_refused(command(file=file), phrase)
    assert sorted(os.listdir(tmp_path)) == ["in", "p.json"]
    assert (tmp_path / "in").read_bytes() == b"input"


@pytest.mark.parametrize("make_link", [os.link, os.symlink])
def test_input_and_output_are_one_file_under_any_name(command, tmp_path, make_link):
    make_link(tmp_path / "in", tmp_path / "out")
    assert_refused(command(file=plan([READ, WRITE])), "the same file")


def test_standard_output_may_not_be_the_input(command, tmp_path):
    with (tmp_path / "in").open("a") as same:
        result = command(file=plan([READ, stage("write", path="-")]), stdout=same)
    assert_refused(result, "the same file")


@pytest.mark.parametrize("path", ["in", "out", "p.json"])
def test_the_report_may_not_replace_a_file_in_use(command, path):
    assert_refused(command("--report", path, file=plan([READ, WRITE])), "--report: ")


def test_a_setting_that_nothing_uses_is_refused(command):
    result = command("--set", "sise=1", file={"vars": {"size": 2}, **generating(size="${size}")})
    assert_refused(result, '--set sise: nothing uses ${sise}; did you mean "size"?')


def test_an_lcore_that_the_eal_lacks_is_refused(command, tmp_path):
    result = command("-l", "0", "--", file=plan(placed(1, READ, WRITE)))
    assert_refused(result, "pipelines[0].lcore: the EAL has no lcore 1; expected one of 0")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("arguments, phrase", [
    ([], "expected one pipeline file"),
    (["a.json", "b.json"], "expected one pipeline file"),
    (["-l", "0", "a.json"], "EAL options go before --"),
    (["a.json", "--set"], "--set needs a value"),
    (["--set", "x", CONFIG / "demo.json"], "expected NAME=VALUE"),
    (["a.json"], "a.json: No such file"),
    (["--bogus", "--", CONFIG / "generate-verify.json"], "--bogus"),
])
def test_bad_usage_is_status_2(command, arguments, phrase):
    result = command(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert phrase in result.stderr


def test_check_shows_a_links_keys_and_looks_up_no_name(command):
    links = rings(vlan=7, offloads=False, dscp={"high": 0})
    # The ring could not reach the address that this name has.
    result = command("--check", file=plan([GENERATE, send(to="localhost:1")], links=links))
    assert (result.returncode, result.stderr) == (0, "")
    assert "vlan=7 offloads=false isolate=true\n  dscp low=0 high=0\n" in result.stdout


def test_a_file_reads_the_same_however_it_was_saved_or_typed(command):
    clean = plan([stage("generate", size=1536, count=1000, duration=0.25), send(timeout=90)],
                 links=rings(impair={"loss": 0.01}))
    typed = plan([stage("generate", size="1.5 KiB", count="${n}", duration="250ms", comment="${"),
                  send(timeout="1.5min")], links={"comment": [], **rings(impair={"loss": "1%"})})
    text = json.dumps({"vars": {"n": 1000, "comment": {}}, **typed}, indent=1, sort_keys=True)
    saved = text.replace("1000", "1e3").replace("\n", "\r\n").encode("utf-8-sig")
    expected = command("--check", file=clean).stdout
    assert "generate size=1536B count=1000 duration=250ms" in expected
    assert command("--check", file=saved).stdout == expected


@pytest.mark.parametrize("name", ['a "b" \\ é, ${x}', os.fsdecode(b"latin-\xe9")])
def test_a_variable_stays_text(command, tmp_path, name):
    file = {"vars": {"out": "${base}.$${copy}"}, **plan([READ, stage("write", path="${out}")])}
    assert command("--set", f"base={name}", file=file).returncode == 0
    assert (tmp_path / (name + ".${copy}")).read_bytes() == b"input"


def test_the_report_is_json_whatever_a_path_holds(command, tmp_path):
    name = os.fsdecode(b'"\xe9')
    (tmp_path / name).symlink_to("/dev/full")
    result = command("--set", f"out={name}", "--report", "-", errors="replace",
                     file=plan([READ, stage("write", path="${out}")]))
    report = json.loads(result.stdout)
    assert report["status"] == result.returncode == 1
    assert 'cannot write "?: No space' in report["pipelines"][0]["error"]


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_check_prints_the_plan_of_each_shipped_file_and_touches_nothing(command, tmp_path, path):
    required = REQUIRED_SETTINGS.get(path.name, {})
    result = command("--check", path, *(f"--set={name}={text}" for name, text in required.items()))
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search(r"^pipeline \w+: lcore \d", result.stdout, re.MULTILINE)
    assert os.listdir(tmp_path) == ["in"]


def test_the_schema_and_the_reference_follow_the_option_tables(build_dir):
    subprocess.run([ROOT / "scripts/reference", "--check", build_dir / "app/weft/weft"], check=True)


def test_the_schema_takes_the_shipped_files_and_refuses_mistakes():
    schema = json.loads((CONFIG / "schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for path in SHIPPED:
        validator.validate(json.loads(path.read_text()))
    for mistake in (stage("generate", cuont=1), stage("read"), stage("recv", port=70000),
                    stage("read", path="x", format="line"), stage("nothing")):
        assert not validator.is_valid(plan([mistake, stage("discard")]))


def test_check_shows_memory_and_the_eal_that_a_run_would_get(command):
    file = plan([GENERATE, send(arena="32MiB")], links=rings())
    shown = command("-l", "0", "--", "--check", file=file).stdout
    assert "32 MiB of arenas" in shown
    assert re.search(r"^EAL: .*--no-huge.* -m \d+ .*-l 0$", shown, re.MULTILINE)
    assert "EAL: none" in command("--check", CONFIG / "send.json").stdout


def test_graphviz_draws_the_graph_with_names_as_text(command):
    name = 'a"]; \\N &lt; é'
    file = plan({"name": name, "stages": [GENERATE, stage("tee", to=[name, "b"])]},
                [stage("dequeue", fifo=name), send()], [stage("dequeue", fifo="b"), DISCARD],
                links=rings())
    drawing = subprocess.run(["dot", "-Tsvg"], input=command("--graph", file=file).stdout,
                             capture_output=True, text=True, check=True).stdout
    texts = [node.text for node in ElementTree.fromstring(drawing).iterfind(".//{*}text")]
    assert {name, f"{name} (lcore 0)", "tee", "198.18.0.2:7400"} <= set(texts)
    assert drawing.count('class="edge"') == 6


def test_version_is_printed(command):
    assert re.fullmatch(r"weft \d+\.\d+\.\d+\n", command("--version").stdout)
