// A writer reads the project and proposes drafts. Somebody else reviews and publishes them.
// These rules only take away: the grant, the task and the skills still set the outer limit.

@id("writer-drafts-only")
@reason("A writer writes only Markdown files under drafts/.")
@fix("Save it as drafts/NAME.md.")
forbid (principal, action == Action::"useTool", resource)
when { context.effect == "write" }
unless { resource.kind == "file" && resource.name like "drafts/*.md" };

@id("writer-never-promotes")
@reason("A writer neither approves nor publishes, even with a person's consent.")
@fix("Propose the draft with `skillvisor artifact propose`.")
forbid (principal, action == Action::"useTool", resource)
when { ["publish", "approve"].contains(context.effect) };

@id("writer-offline")
@reason("A writer works from the sources in the project.")
@fix("Have a researcher fetch it.")
forbid (principal, action == Action::"useTool", resource)
when { resource.kind == "host" || context.tool like "mcp__*" };
