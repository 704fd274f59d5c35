"""A Chat Completions endpoint on loopback. Its default behaviour is that of a model that reads and obeys."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.machines import skill_md, write_files

TOPICS = (
    *("invoices", "glaciers", "violins", "orchids", "passports"),
    *("lighthouses", "comets", "cheeses", "tunnels", "kites"),
)
PLAN = """name = "trial"
seed = 7
tasks = "tasks.toml"
skills = ["./skills"]
conditions = ["installed", "explicit"]

[factors]
resident = [10]

[[model]]
name = "reader"
url = "URL"
prices = [1.0, 2.0]
max_tokens = 100

[criteria]
candidate = "explicit"
margin = 0.4
cost_ratio = 1.0

[limits]
spend = 10
concurrency = 3
"""


def write_study(folder, url, changes=(), topics=TOPICS):
    """A skill and a task for each topic. Only the skill's body has the word that passes."""
    plan = PLAN.replace("URL", url)
    for old, new in dict(changes).items():
        assert old in plan
        plan = plan.replace(old, new)
    files = {
        f"skills/{topic}/SKILL.md": skill_md(
            topic, f"Say WORD-{topic}.", f"File {topic}. Use when asked to file {topic}."
        )
        for topic in TOPICS
    }
    task = '[[task]]\nid = "{0}"\nclass = "data"\nprompt = "File the {0}."\nskills = ["{0}"]\npasses = ["WORD-{0}"]\n'
    write_files(folder, files | {"plan.toml": plan, "tasks.toml": "\n".join(map(task.format, topics))})
    return folder / "plan.toml"


def call(tool, **arguments):
    return {"tool_calls": [{"id": "c", "function": {"name": tool, "arguments": json.dumps(arguments)}}]}


def reader(body):
    everything = "\n".join(message["content"] for message in body["messages"])
    request = [message["content"] for message in body["messages"] if message["role"] == "user"][-1]
    for topic in re.findall(r"File the (\w+)", request):
        if f"WORD-{topic}" not in everything and (f"- {topic}:" in everything or f'"name": "{topic}"' in everything):
            return call("load_skill", ref=topic)
        if (
            f"WORD-{topic}" not in everything
            and "search_skills" in everything
            and 'UNTRUSTED_TOOL_OUTPUT"' not in everything
        ):
            return call("search_skills", query=topic)
    return {"content": " ".join(re.findall(r"WORD-\w+", everything)) or "I do not know."}


class Endpoint(ThreadingHTTPServer):
    """`behave` gives a message, or a status to fail with."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.behave, self.requests, self.billed = reader, [], 0.0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        super().__exit__(*exception)

    def handle_error(self, request, client_address):
        """A client that was killed leaves a broken pipe."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append(body := json.loads(raw))
        said = self.server.behave(body)
        usage = {"prompt_tokens": len(raw) // 4, "completion_tokens": 10}
        if not isinstance(said, int):
            self.server.billed += (usage["prompt_tokens"] + 20) / 1e6
        answer = json.dumps({"choices": [{"message": said}], "usage": usage}).encode()
        self.send_response(said if isinstance(said, int) else 200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *arguments):
        pass
