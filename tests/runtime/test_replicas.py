"""Two replicas with keys of their own, on one PostgreSQL database."""

from contextlib import closing

import pytest

from skillvisor import Refusal
from skillvisor.delivery.workspace import Workspace
from skillvisor.runtime import actions, approvals, contract, decisions, workloads
from skillvisor.runtime.broker import Broker
from skillvisor.runtime.gateway import pins
from skillvisor.runtime.kit import Grant, Task
from skillvisor.runtime.tokens import dpop, endpoint, issuing, keys
from skillvisor.runtime.tools import builtin
from skillvisor.state.home import Home
from skillvisor.state.postgres import PostgreSQL
from tests.postgres import postgres, postgres_url  # noqa: F401

URL = "https://registry.example/v1/decisions"


def test_what_one_replica_did_binds_the_other(tmp_path, postgres_url):  # noqa: F811
    first, second = (Home(tmp_path / name, connect=lambda: PostgreSQL(postgres_url)) for name in "ab")
    with closing(first), closing(second):
        a, b = Workspace(first, tmp_path), Workspace(second, tmp_path)
        grant = Grant(["tool.use:*", "memory.write:*"], ["read", "write", "publish"], calls=3)
        workload, post = workloads.issue(a, Task(), grant), actions.describe("post", "publish", (), {"text": "\0"})
        approvals.approve(b, decisions.authorise(a, workload.id, post).approval_id)
        assert [decisions.authorise(each, workload.id, post).allowed for each in (b, a)] == [True, False]

        Broker(a, workload, builtin.TOOLS).call("remember", {"key": "k", "text": "v\0"})
        recalls = [Broker(each, workload, builtin.TOOLS).call("recall", {"key": "k"}) for each in (b, a)]
        assert (recalls[0].value, recalls[1].error.code) == ({"text": "v\0"}, "limit_exceeded")
        assert pins.compare(a, "notes", {"t": {}}) == [] != pins.compare(b, "notes", {"t": {"title": "New"}})

        key = dpop.ProofKey()
        token = issuing.identity_token(a, workload.id, key.thumbprint).value
        request = ("POST", URL, f"DPoP {token}", key.prove("POST", URL, token))
        assert endpoint.authenticate(b, *request) == workload
        with pytest.raises(Refusal, match="used before"):
            endpoint.authenticate(a, *request)
        keys.rotate(b, compromised=True)
        assert not issuing.introspect(a, token)["active"]
        assert issuing.introspect(b, issuing.identity_token(a, workload.id, key.thumbprint).value)["active"]
        workloads.revoke(b, workload.id)
        assert decisions.authorise(a, workload.id, post).code == "revoked"
        assert len(contract.from_log(second, workload.id).tool_actions) == 7
