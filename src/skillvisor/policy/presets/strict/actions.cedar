// Applies on top of the default policy.

@id("strict-memory-needs-consent")
@reason("The strict policy has a person read what an agent wants to remember.")
forbid (principal, action == Action::"useTool", resource)
when { resource.kind == "memory" && context.effect == "write" && !context.approved };

@id("strict-second-person-approves")
@reason("The strict policy does not let a workload's owner approve its actions.")
@fix("Have somebody else approve it.")
forbid (principal, action == Action::"approveAction", resource)
when { principal.name == resource.owner };
