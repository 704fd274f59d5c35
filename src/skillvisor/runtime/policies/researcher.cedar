// A researcher reads files and the web, and changes nothing.
// These rules only take away: the grant, the task and the skills still set the outer limit.

@id("researcher-reads-only")
@reason("A researcher only reads.")
@fix("Hand the findings to an agent that may write.")
forbid (principal, action == Action::"useTool", resource)
unless { context.effect == "read" };

// A GET changes nothing, but its URL can carry data out.
@id("researcher-confidential-stays-here")
@reason("A task with confidential data uses neither the network nor an MCP server.")
@fix("Fetch the sources in a task of their own.")
forbid (principal, action == Action::"useTool", resource)
when { (resource.kind == "host" || context.tool like "mcp__*") && principal.data_class == "confidential" };

@id("researcher-quota")
@reason("A research task has 500 calls.")
@fix("Split the question.")
forbid (principal, action == Action::"useTool", resource)
when { context.calls > 500 };
