import json
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from google.protobuf.json_format import Parse
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from skillvisor.audit import chain, traces
from skillvisor.state.home import Home
from tests.fleet.organisation import DAY


def keep(machine, text):
    with closing(Home(machine.home)) as home:
        traces.keep(home, home.config(), "prompt", "s1", "dana", text)


def test_erasing_a_person_leaves_no_trace_of_them_and_a_log_that_verifies(on_either):
    owner, node = on_either.owner, on_either.node("danas-laptop", "--for", "Dana@example.com")
    node.loaded("pdf", "--session", "danas-session")
    node.ok("sync")
    on_either.stop()
    owner.fails("privacy", "erase", "dana@example.com", status=2)
    assert owner.ok("privacy", "erase", "dana@example.com", "--yes")["records"] == 3
    assert "dana" not in str([owner.events(), owner.ok("registry", "nodes")]).lower()
    assert not any(b"danas-" in path.read_bytes() for path in owner.home.glob("skillvisor.db*"))
    assert owner.ok("verify")["ok"]
    assert owner.ok("impact", "pdf")["loads"][0]["times"] == 1


def test_content_that_is_blanked_without_an_erasure_is_tampering(org):
    org.owner.sql("UPDATE events SET content = ? WHERE seq = 2", chain.ERASED)
    assert "blanked" in org.owner.fails("verify")["message"]


def test_retention_is_per_type(org, clock):
    owner = org.owner
    owner.loaded("pdf")
    owner.configure({"config.toml": '[log.retention]\nskill.loaded = "1d"\nadmitted = "forever"\n"*" = "9d"\n'})
    clock(2 * DAY)
    assert owner.ok("privacy", "prune")["records"] == 1
    clock(99 * DAY)
    owner.ok("privacy", "prune")
    kept = {event["type"] for event in owner.events() if "erased" not in event["data"]}
    assert kept == {"skillvisor.skill.admitted", "skillvisor.log.erased"}
    assert owner.ok("verify")["ok"]


def test_traces_are_opt_in_apart_authorised_and_expire(machine, clock):
    keep(machine, "never kept")
    assert not (machine.home / "traces.db").exists()
    machine.configure({"config.toml": "[log]\ntraces = true\n"})
    keep(machine, "mail bob@example.com")
    permit = machine.fails("privacy", "traces")["fix"].partition("add: ")[2]
    machine.configure({"policy.cedar": permit})
    assert [one["content"] for one in machine.ok("privacy", "traces")["traces"]] == ["mail [redacted]"]
    assert [event["type"][11:] for event in machine.events()] == ["traces.denied", "traces.read"]
    clock(8 * DAY)
    assert machine.ok("privacy", "traces")["traces"] == []


@pytest.mark.parametrize(
    "text",
    [
        "my password is hunter2",
        '{"api_key": "a hunter2"}',
        json.dumps({"body": '{"token":"hunter2"}'}),
        "curl -H 'Authorization: Bearer hunter2'",
        "psql postgresql://me:hunter2@db/x",
        "login --password hunter2",
        "use ghp_hunter2" + "a" * 30,
        "-----BEGIN PRIVATE KEY-----\nhunter2",
        "cat /home/hunter2/notes",
    ],
)
def test_redaction(text):
    assert "hunter2" not in traces.redact(text)


def test_the_event_stream_resumes_where_it_stopped(org):
    auditor = org.serve().person("auditor", "approver")

    def read(**options):
        lines = auditor.get("/v1/events", **options).text.splitlines()
        return [json.loads(line[6:]) for line in lines if line.startswith("data: ")]

    events = read()
    assert events == org.owner.events()
    assert read(headers={"Last-Event-ID": "3"}) == read(params={"after": 3}) == events[3:]
    with auditor.stream("GET", "/v1/events", params={"follow": "true", "type": "revoked"}) as stream:
        org.owner.ok("revoke", "pdf", "--reason", "leaks")
        assert "leaks" in next(line for line in stream.iter_lines() if line.startswith("data: "))


def test_otlp_parses_as_the_protocol_and_goes_on_after_a_failure(org):
    received, statuses = [], iter([503, 200])

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(Parse(self.rfile.read(int(self.headers["Content-Length"])), ExportLogsServiceRequest()))
            self.send_response(next(statuses) if self.path == "/v1/logs" else 404)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        Thread(target=collector.serve_forever, args=(0.01,), daemon=True).start()
        command = ("log", "--otlp", f"http://127.0.0.1:{collector.server_port}")
        org.owner.fails(*command, status=1)
        assert [org.owner.ok(*command)["sent"] for _ in range(2)] == [len(org.owner.events()), 0]
        collector.shutdown()
    names = [record.event_name for record in received[1].resource_logs[0].scope_logs[0].log_records]
    assert names == [event["type"] for event in org.owner.events()]
