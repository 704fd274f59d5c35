"""The actions that agents wait to be allowed."""

import json
from typing import Literal

from starlette.responses import Response

from skillvisor.runtime import approvals, workloads
from skillvisor.server.api import decisions
from skillvisor.server.api.decisions import Identified
from skillvisor.server.console.rendering import go, page
from skillvisor.server.routing import Call, Router

router = Router(is_page=True)
_SHOWN = 100


class Answering(Identified):
    answer: Literal["approve", "deny"]


@router.get("/actions", "approve", menu="Actions", badge=lambda call: len(approvals.pending(call.home)))
def show(call: Call) -> Response:
    waiting = approvals.pending(call.home)
    rows = [
        (one, workloads.find(call.home, one.workload), json.dumps(one.parameters, indent=2, ensure_ascii=False))
        for one in waiting[:_SHOWN]
    ]
    return page(call, "actions", rows=rows, more=len(waiting) - len(rows))


@router.post("/actions", "approve")
def answer(call: Call, given: Answering) -> Response:
    (decisions.approve if given.answer == "approve" else decisions.deny)(call, given)
    return go("/actions")
