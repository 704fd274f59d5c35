"""Pages that need nothing else, in the style of the inventory."""

from importlib.resources import files
from typing import Any

from skillvisor.skill.text import one_line


def render(template: str, **values: Any) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: one_line(value) if type(value) is str else value,
    )
    environment.filters |= {"n": "{:,}".format, "percent": "{:.0%}".format}
    inventory = (files("skillvisor.agents.survey") / "report.html").read_text("utf-8")
    style = inventory.partition("<style>")[2].partition("</style>")[0]
    return environment.get_template(template).render(style=style, **values)
