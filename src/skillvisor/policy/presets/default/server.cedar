// The roles are written as forbids, so that a broad permit in another file does not hand them to everybody.

@id("signed-in-callers")
permit (principal is Caller, action, resource);

@id("account-needs-a-browser")
@reason("An API key cannot manage keys.")
@fix("Sign in to the console.")
forbid (principal is Caller, action == Action::"server.account", resource)
unless { principal.kind == "person" && principal.browser };

@id("read-needs-a-role")
@reason("You have no role on this registry.")
@fix("Ask an administrator for the reader role.")
forbid (principal is Caller, action in [Action::"server.read", Action::"server.start"], resource)
unless { principal.kind == "node" || !principal.roles.isEmpty() };

@id("review-needs-more-than-reader")
@reason("A reader sees only what was approved.")
@fix("Ask an administrator for the submitter or approver role.")
forbid (principal is Caller, action == Action::"server.review", resource)
unless { principal.roles.containsAny(["submitter", "approver", "administrator"]) };

@id("submit-needs-submitter")
@reason("Only a submitter may submit skills.")
@fix("Ask an administrator for the submitter role.")
forbid (principal is Caller, action == Action::"server.submit", resource)
unless { principal.roles.contains("submitter") };

@id("approve-needs-approver")
@reason("Only a person with the approver role may approve.")
@fix("Ask an approver, or ask an administrator for the role.")
forbid (principal is Caller, action == Action::"server.approve", resource)
unless { principal.kind == "person" && principal.roles.contains("approver") };

@id("stop-needs-approver-or-administrator")
@reason("Only an approver or an administrator may quarantine or revoke.")
@fix("Tell one of them what you found.")
forbid (principal is Caller, action == Action::"server.stop", resource)
unless { principal.roles.containsAny(["approver", "administrator"]) };

@id("audit-needs-approver-or-administrator")
@reason("Only an approver or an administrator may see who did what.")
@fix("Ask an administrator.")
forbid (principal is Caller, action == Action::"server.audit", resource)
unless { principal.roles.containsAny(["approver", "administrator"]) };

@id("administer-needs-administrator")
@reason("Only a person with the administrator role may do this.")
@fix("Ask an administrator.")
forbid (principal is Caller, action == Action::"server.administer", resource)
unless { principal.kind == "person" && principal.roles.contains("administrator") };

@id("decide-needs-a-role")
@reason("You have no role on this registry.")
@fix("Ask an administrator for the reader role.")
forbid (principal is Caller, action == Action::"server.decide", resource)
unless { ["node", "agent"].contains(principal.kind) || !principal.roles.isEmpty() };

@id("sync-for-nodes")
@reason("Only an enrolled node may do this.")
@fix("Enrol this machine with `skillvisor join URL TOKEN`.")
forbid (principal is Caller, action == Action::"server.sync", resource)
unless { principal.kind == "node" };
