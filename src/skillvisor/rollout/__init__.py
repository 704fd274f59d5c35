"""Evidence for a decision to go live: experiments, drills, shadow mode, canaries and the verdict."""
