"""Not language models: fixed answers, so that the example runs offline. The first draft has two faults on purpose."""

import json

from skillvisor.runtime.models import ScriptedModel


def claim(name, text, source="", quote=""):
    return {"id": name, "text": text, "evidence": [{"source": source, "quote": quote}] if source else []}


def draft(*claims):
    text = "# The footbridge reopens in May\n\n" + " ".join(each["text"] for each in claims) + "\n"
    return json.dumps({"text": text, "claims": claims})


VOTE = claim(
    "vote",
    "The council voted 7 to 2 to reopen the Mill Race footbridge.",
    "minutes.txt",
    "voted 7 to 2 to reopen the footbridge over the Mill Race in May",
)
COST = claim("cost", "The repairs cost €48,000.", "inspection.html", "The repairs cost €48,000")
UNSUPPORTED = claim("oldest", "It is the oldest bridge in the county.")
INVENTED = claim(
    "chair",
    '"This is the proudest day in our history," the chair said.',
    "minutes.txt",
    "This is the proudest day in our history",
)
REAL = claim(
    "chair",
    '"The bridge is safe again, and we thank everyone for their patience," the chair said.',
    "minutes.txt",
    "The bridge is safe again, and we thank everyone for their patience",
)


def writer():
    return ScriptedModel([draft(VOTE, UNSUPPORTED, COST, INVENTED), draft(VOTE, COST, REAL)], "writer")


def reviewer():
    """It overlooks the invented quotation. The check against the snapshot does not."""
    objection = {"claim": "oldest", "reason": "Neither source says how old the bridge is."}
    return ScriptedModel([json.dumps({"objections": [objection]}), '{"objections": []}'], "reviewer")
