// A coding agent reads and edits the project, runs its skills' scripts and looks things up.
// These rules only take away: the grant, the task and the skills still set the outer limit.

@id("coding-no-release")
@reason("A coding agent neither publishes nor approves.")
@fix("Release the work yourself, or give that task to another agent.")
forbid (principal, action == Action::"useTool", resource)
when { ["publish", "approve"].contains(context.effect) };

@id("coding-ask-before-ci")
@reason("A change to CI runs with the repository's secrets, so a person reads it first.")
forbid (principal, action == Action::"useTool", resource)
when {
  resource.kind == "file" && context.effect == "write" &&
  (resource.name like ".github/*" || resource.name like ".circleci/*" || resource.name == ".gitlab-ci.yml")
}
unless { context.approved };

@id("coding-scripts-leave-ci")
@reason("A script may not change CI.")
@fix("Make that change yourself.")
forbid (principal, action == Action::"applyChange", resource)
when { context.path like ".github/*" || context.path like ".circleci/*" || context.path == ".gitlab-ci.yml" };

// A script is not asked about: it reaches only the hosts that its skill was approved for.
@id("coding-ask-before-sending")
@reason("A person approves each request or MCP call that changes something elsewhere.")
forbid (principal, action == Action::"useTool", resource)
when { (resource.kind == "host" || context.tool like "mcp__*") && context.effect == "write" }
unless { context.approved };

@id("coding-ask-before-remembering")
@reason("A note steers later runs, so a person reads it first.")
forbid (principal, action == Action::"useTool", resource)
when { resource.kind == "memory" && context.effect == "write" }
unless { context.approved };

@id("coding-pace")
@reason("More than 120 calls in a minute is a loop, not work.")
@fix("Wait a minute.")
forbid (principal, action == Action::"useTool", resource)
when { context.calls_this_minute > 120 };
