// Applies on top of the default policy.

@id("strict-only-approved-native-skills")
@reason("The strict policy lets an agent use no skill that nobody has approved.")
@fix("The user can submit it for review with `skillvisor submit`.")
forbid (principal, action == Action::"useAgentTool", resource)
unless { context.unapproved_skills.isEmpty() };
