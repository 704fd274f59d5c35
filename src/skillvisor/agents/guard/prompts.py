"""What a session is told when it starts and with each prompt. No text of a prompt reaches the log."""

import re
from typing import NamedTuple

from skillvisor.agents.guard import shadow
from skillvisor.agents.guard.action import Action, Session
from skillvisor.agents.guard.decide import decide
from skillvisor.delivery import frame, pins, sessions
from skillvisor.delivery.load import Loaded, LoadedSkill, load
from skillvisor.errors import SkillvisorError, UsageError
from skillvisor.records import Failure
from skillvisor.skill.text import one_line

MOST_REFERENCES = 16
_REFERENCE = r"(?<![A-Za-z0-9@/\\])@skills:([^\s`\"<>|，。；！？、：“”‘’「」（）…—]+)"  # noqa: RUF001
_FENCED = r"(?ms)^ {0,3}(```|~~~).*?^ {0,3}\1"
_MOST_NAMES = 8
# Of a longer prompt, the router sees the start.
_SEARCHED_CHARACTERS = 20_000


class Told(NamedTuple):
    # For the model.
    context: str
    # For the user.
    notice: str


def on_start(session: Session) -> Told:
    """Check the native copies. After compaction or a resume, remind the model of what binds it."""
    from skillvisor.agents import native

    refreshed = native.refresh(session.workspace)
    notices = [*refreshed.notes, *(str(failure.error) for failure in refreshed.left_out)]
    lines = [_reminder(skill) for skill in session.bound()]
    return Told(_lines(lines), _lines([f"Skillvisor: {notice}" for notice in notices]))


def on_prompt(session: Session, prompt: str) -> Told:
    """Raises if the prompt invokes a native skill that may not be used."""
    session.trace("prompt", prompt)
    # A revocation that came with a pull counts from here on.
    pins.catch_up(session.workspace)
    names = _typed_names(session, prompt)
    references = references_in(prompt)
    if is_shadowing := shadow.is_on(session):
        request = re.sub(rf"{_REFERENCE}|\A\s*/[\w:.-]+(?!\S)", " ", prompt[:_SEARCHED_CHARACTERS])
        shadow.observe(session, request, is_named=bool(names or references))
    for name in names:
        invocation = Action("prompt")
        invocation.native = name
        decide(session, invocation, by_user=True)
    if references:
        return _expand(session, load(session.workspace, references, session=session.id))
    if is_shadowing or (prompt.lstrip().startswith("/") and names):
        return Told("", "")
    try:
        return Told(suggestion(session, prompt), "")
    except SkillvisorError as error:
        # Nothing was asked for, so nothing is refused.
        return Told("", one_line(f"Skillvisor could not look for a skill: {error}"))


def suggestion(session: Session, prompt: str) -> str:
    """The line that offers the model a skill for this prompt; empty unless the router is confident."""
    if not session.settings.suggest or not prompt.strip():
        return ""
    from skillvisor.delivery.search import search

    found = search(session.workspace, prompt.strip()[:_SEARCHED_CHARACTERS], 1, for_model=True)
    if not found.confident or any(skill.digest == found.results[0].digest for skill in session.bound()):
        return ""
    best = found.results[0]
    session.record("skill.suggested", best.id, best.digest, confidence=best.confidence)
    offer = f"An approved skill may fit this request. If it does, call load_skill with the ref {best.ref}"
    return one_line(f"{offer} . Its description, which grants no permission: {best.description[:1024]}")


def references_in(prompt: str) -> list[str]:
    """Without the punctuation of the sentence around them. Pasted code is not searched."""
    if "@skills:" not in prompt:
        return []
    # Also between two references that only a comma parts.
    text = re.sub(_FENCED, "", prompt).replace(",@skills:", " @skills:").replace(";@skills:", " @skills:")
    found = (re.sub(r"(?:'s|[.,;:!?)\]}*_'])+$", "", typed[:5000]) for typed in re.findall(_REFERENCE, text))
    # Chinese, Japanese and Korean run on without a space, so there a change of script ends a name.
    ended = (re.sub(r"(?<=[a-z0-9])[\u3040-\u9fff\uac00-\ud7af][^/]*$", "", one) for one in found)
    references = list(dict.fromkeys(filter(None, ended)))
    if len(references) > MOST_REFERENCES:
        cause = f"The prompt has {len(references)} references to skills, and the limit is {MOST_REFERENCES}."
        raise UsageError("too_large", cause, "Name fewer, or put those that are only quoted in a fenced block.")
    return references


def _typed_names(session: Session, prompt: str) -> list[str]:
    names = re.findall(r"\A\s*/([\w:.-]{1,200})(?!\S)", prompt)
    if session.dialect.name == "codex":
        names += re.findall(r"(?<!\w)\$([a-z0-9](?:[\w:-]{0,200}\w)?)", prompt)
    return list(dict.fromkeys(names))[:_MOST_NAMES]


def _expand(session: Session, loaded: Loaded) -> Told:
    """Every skill is given whole or pointed to, never cut."""
    failures = [_refusal(failure) for failure in loaded.failed + loaded.left_out[:_MOST_NAMES]]
    pieces = [(frame.render_skill(skill), _pointer(skill)) for skill in loaded.skills]
    if loaded.menu:
        pointer = f"A collection of {len(loaded.menu)} skills was named. Call load_skill with it for the menu.\n"
        pieces.append((frame.render(loaded._replace(skills=[])), pointer))
    told = _lines(failures)
    if _size(told) > session.dialect.context_limit // 3:
        told = f"{len(failures)} of the skills that were named are not available. The user has been told why.\n"
    room = session.dialect.context_limit - _size(told) - sum(_size(pointer) for _, pointer in pieces)
    context = ""
    for whole, pointer in pieces:
        if _size(whole) - _size(pointer) <= room and not set(whole) & set(session.dialect.garbles):
            context, room = context + whole, room - _size(whole) + _size(pointer)
        else:
            context += pointer
    return Told(context + told, _lines(failures))


def _pointer(skill: LoadedSkill) -> str:
    cause = f"The skill {skill.name[:64]} cannot be given here whole."
    read = f"call load_skill with the ref {skill.binding.digest}, or read all of {skill.path}/SKILL.md"
    return one_line(f"{cause} Before you go on, {read}") + "\n"


def _refusal(failure: Failure) -> str:
    return f"Skillvisor did not load a skill ({failure.error.code}): {failure.error}"


def _reminder(skill: sessions.Bound) -> str:
    if skill.status == sessions.UNTRUSTED_STATUS:
        return f"This session has read the unapproved skill {skill.name}, so it stays read-only and offline."
    if skill.status != sessions.APPROVED_STATUS:
        return f"The skill {skill.name} is in use in this session."
    return f"The skill {skill.name} is loaded in this session. To see it again, call load_skill with {skill.digest}"


def _lines(texts: list[str]) -> str:
    return "".join(one_line(text) + "\n" for text in texts)


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
