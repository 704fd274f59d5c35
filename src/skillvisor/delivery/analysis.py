"""What this home gives the analysis besides the skill itself."""

from skillvisor.admission.pipeline import Context
from skillvisor.state.home import Home


def context_for(home: Home) -> Context:
    return Context(limits=home.config().limits)
