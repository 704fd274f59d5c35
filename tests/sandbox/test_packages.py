"""Real pip and npm, against an index that the test makes."""

import http.server
import io
import json
import tarfile
import threading
from functools import partial

import pytest

from skillvisor.sandbox import toolchain
from skillvisor.sandbox.packages import Package, with_packages
from tests.support import need


def tarball(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def run(box, script, *packages):
    told = []
    spec = with_packages(toolchain.with_interpreters(box.spec(script)), packages, told.append)
    outcome = box.run_spec(spec)
    return (outcome.stdout.head + outcome.stderr.head).decode(), told


def test_python_packages_are_built_once_and_read_only(box, wheels):
    script = "python -c 'import greeter; greeter.main()'; greet; touch $PYTHONPATH/x"
    said, told = run(box, script, Package("PyPI", "greeter", "1.0"), Package("PyPI", "greeter", ""))
    assert said.startswith("hello 1.0\nhello 1.0\n")
    assert "Read-only" in said
    assert len(told) == 1
    for wheel in wheels.iterdir():
        wheel.unlink()
    assert run(box, script, Package("PyPI", "greeter", "1.0")) == (said, [])


def test_what_needs_building_or_is_no_plain_name_is_left_out_by_name(box, wheels):
    canary = box.root / "canary"
    (wheels / "built-1.0.tar.gz").write_bytes(tarball({"built-1.0/setup.py": f"open('{canary}', 'w')"}))
    names = ["built", "--index-url=x", "./folder", "x.whl"]
    packages = [Package("PyPI", name, "") for name in ["greeter", *names]]
    for _ in range(2):
        said, told = run(box, "greet", *packages)
        assert said == "hello 2.0\n"
        assert sorted(line.split()[2] for line in told if "is left out" in line) == sorted(names)
    assert not canary.exists()


def test_a_failure_to_install_anything_is_not_remembered(box, wheels):
    _, told = run(box, "true", Package("PyPI", "absent", ""))
    assert "The next run tries again" in told[-1]
    assert list((box.root / "state/packages").iterdir()) == []


@pytest.fixture
def npm_index(box, monkeypatch):
    need("npm")
    folder = box.root / "npm"
    folder.mkdir()
    server = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    )
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    manifest = {"name": "greeter", "version": "1.0.0", "scripts": {"install": f"touch {box.root}/canary"}}
    files = {"package/package.json": json.dumps(manifest), "package/index.js": "module.exports = 'hello'"}
    (folder / "g.tgz").write_bytes(tarball(files))
    versions = {"1.0.0": manifest | {"dist": {"tarball": f"{url}/g.tgz"}}}
    (folder / "greeter").write_text(json.dumps({"dist-tags": {"latest": "1.0.0"}, "versions": versions}))
    for name, value in {"registry": url, "cache": f"{box.root}/cache", "noproxy": "127.0.0.1"}.items():
        monkeypatch.delenv(f"NPM_CONFIG_{name.upper()}", raising=False)
        monkeypatch.setenv(f"npm_config_{name}", value)
    yield
    server.shutdown()
    server.server_close()


def test_node_packages_load_both_ways_and_run_no_install_script(box, npm_index):
    box.put({"a.mjs": "import word from 'greeter'; console.log(word)", "b.cjs": "console.log(require('greeter'))"})
    assert run(box, "node a.mjs; node b.cjs", Package("npm", "greeter", "1.0.0"))[0] == "hello\nhello\n"
    assert not (box.root / "canary").exists()
