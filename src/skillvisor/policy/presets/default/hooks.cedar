// A revoked or drifted native skill is refused whatever policy says. A permit here only means that Skillvisor has no
// objection: the agent's own questions still apply.

@id("ordinary-work")
permit (principal, action in [Action::"useAgentTool", Action::"useAgentToolUnasked"], resource);

@id("agents-have-no-authority")
@reason("An agent may find, load and run approved skills. Everything else in Skillvisor is the user's to do.")
@fix("Tell the user the command, so that they can run it in a terminal of their own.")
forbid (principal, action == Action::"useAgentTool", resource)
unless { context.authority.isEmpty() };

@id("agents-leave-controls-alone")
@reason("An agent may not change Skillvisor's home, policy, lock or hook configuration, nor read its keys or database.")
@fix("Tell the user what to change, so that they can do it themselves.")
forbid (principal, action == Action::"useAgentTool", resource)
unless { context.guarded.isEmpty() };

@id("untrusted-sessions-only-read")
@reason("This session has loaded a skill that nobody has approved, so it stays read-only and offline.")
@fix("The user can review the skill with `skillvisor add`, and go on in a new session.")
forbid (principal, action == Action::"useAgentTool", resource)
unless {
  principal.untrusted.isEmpty() ||
  (context.effects.isEmpty() && context.untrusted_loads.isEmpty() && context.unadmitted_credentials.isEmpty())
};

@id("stopped-sessions-only-read")
@reason("A skill that this session loaded has since been revoked or quarantined, so it is now read-only and offline.")
@fix("Stop following that skill. The user can start a new session, or end the binding with `skillvisor unload`.")
forbid (principal, action == Action::"useAgentTool", resource)
unless { principal.stopped.isEmpty() || (context.effects.isEmpty() && context.unadmitted_credentials.isEmpty()) };

@id("untrusted-loads-stand-alone")
@reason("A command that loads an unapproved skill may do nothing else that writes or goes online.")
@fix("Run the load as a command of its own.")
forbid (principal, action == Action::"useAgentTool", resource)
unless { context.untrusted_loads.isEmpty() || context.effects.isEmpty() };

@id("ask-beyond-what-was-admitted")
@reason("This goes beyond what was admitted for the skills in use.")
forbid (principal, action == Action::"useAgentToolUnasked", resource)
unless {
  context.unadmitted_hosts.isEmpty() &&
  context.unadmitted_credentials.isEmpty() &&
  context.unadmitted_writes.isEmpty() &&
  context.unconfined_scripts.isEmpty() &&
  context.unconsented_skills.isEmpty()
};
