"""Files from a release still work in today's weft."""

import subprocess

from harness import DEADLINE_SECONDS, plan, stage


def test_every_pipeline_file_still_loads(old, new):
    paths = sorted(set(old.config.glob("*.json")) - {old.config / "schema.json"})
    assert paths
    checks = {path.name: subprocess.run([new.weft, "--check", path], capture_output=True, text=True,
                                        timeout=DEADLINE_SECONDS) for path in paths}
    assert {name: check.stderr for name, check in checks.items() if check.returncode} == {}


def test_a_records_file_reads_whole(old, new, runner, tmp_path):
    path, count = tmp_path / "file.records", 3000
    written = runner(old.weft).run(plan([stage("generate", count=count, size=1000),
                                         stage("write", path=path, format="records")]))
    read = runner(new.weft).run(plan([stage("read", path=path, format="records"),
                                      stage("verify", count=count)]))
    assert read.counters(0, 1)["messages"] == count
    assert read.counters(0, 1)["bytes"] == written.counters(0, 0)["bytes"]
