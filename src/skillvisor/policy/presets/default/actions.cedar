// A workload's rights are checked before policy is asked. No permit can widen them.

@id("act-within-rights")
permit (principal, action in [Action::"useTool", Action::"approveAction", Action::"acceptHandoff"], resource);

@id("people-publish-and-approve")
@reason("Publishing and approving need a person's consent each time.")
forbid (principal, action == Action::"useTool", resource)
when { ["publish", "approve"].contains(context.effect) && !context.approved };
