// Added to the policy of every call that comes in over HTTP.

@id("submitter-is-not-approver")
@reason("You submitted this version, so somebody else must approve it.")
@fix("Ask another approver.")
forbid (principal, action == Action::"admit", resource)
when { resource.submitter == resource.approver };
