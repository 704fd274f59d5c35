// Applies on top of the default policy.

@id("strict-only-admitted-rights")
@reason("The strict policy gives a skill only the hosts, paths and credentials that were admitted for it.")
@fix("Leave out --write, --allow-host and --credential, or have the skill approved with that capability.")
forbid (principal, action in [Action::"runCommand", Action::"runScript"], resource)
when { context.widened };

@id("strict-no-unconfined")
@reason("The strict policy runs no script without a sandbox.")
@fix("Use a Linux machine on which `skillvisor run` works.")
forbid (principal, action == Action::"runUnconfined", resource);
