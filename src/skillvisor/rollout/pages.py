"""Pages that need nothing else, in the style of the inventory."""

from typing import Any

from skillvisor.agents.survey.report import environment


def render(template: str, **values: Any) -> str:
    return environment(__package__).get_template(template).render(**values)
