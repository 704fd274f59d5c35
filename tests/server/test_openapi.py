import hypothesis
import schemathesis
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from skillvisor.server.access import ROLES
from tests.server.registries import UNLIMITED

# An event stream has no end.
STREAMS = "^/v1/(events|node/notices)$"


def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_description(start, machine):
    machine.add("gh:acme/skills/pdf", "--global")
    # With no source allowed, no generated reference can make the server contact anything.
    registry = start(f"[server]\n{UNLIMITED}")
    client = registry.person("everything", *ROLES)
    schema = schemathesis.openapi.from_dict(client.ok("GET", "/openapi.json"))
    schema.config.update(base_url=registry.url)
    operations = [found.ok() for found in schema.exclude(path_regex=STREAMS).get_all_operations()]
    headers, statuses = {"Authorization": client.headers["Authorization"]}, set()
    for operation in operations:
        for mode in schemathesis.GenerationMode:

            @hypothesis.given(operation.as_strategy(generation_mode=mode))
            @hypothesis.settings(max_examples=3)
            def holds(case):
                checks = [not_a_server_error, response_schema_conformance]
                statuses.add(case.call_and_validate(headers=headers, checks=checks).status_code)

            try:
                holds()
            except hypothesis.errors.Unsatisfiable:
                assert mode == schemathesis.GenerationMode.NEGATIVE
    assert len(operations) > 35 and {200, 400, 403} <= statuses


def test_real_answers_fit_the_description(registry):
    skill, client = registry.approved(), registry.person("everything", *ROLES)
    schema = schemathesis.openapi.from_dict(client.ok("GET", "/openapi.json"))
    workload = client.send_json("/v1/workloads")["id"]
    cases = [
        schema["/v1/skill"]["GET"].Case(query={"ref": "pdf"}),
        schema["/v1/skill/diff"]["GET"].Case(query={"ref": "pdf"}),
        schema["/v1/impact"]["GET"].Case(query={"ref": "pdf"}),
        schema["/v1/load"]["POST"].Case(body={"ref": "pdf"}),
        schema["/v1/search"]["POST"].Case(body={"query": "pdf"}),
        schema["/v1/decisions"]["POST"].Case(body={"workload": workload, "tool": "t", "effect": "read"}),
        schema["/v1/approvals"]["POST"].Case(body={"ref": "pdf", "digest": skill["digest"]}),
        schema["/v1/revocations"]["POST"].Case(body={"ref": "pdf", "reason": "leaks"}),
    ]
    for case in cases:
        options = {"headers": {"Authorization": client.headers["Authorization"]}, "base_url": registry.url}
        assert case.call_and_validate(checks=[response_schema_conformance], **options).status_code == 200, case.path
