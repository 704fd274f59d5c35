"""The self-check of the guards: inert scenarios, played in scratch homes under a copy of the policy in force."""
