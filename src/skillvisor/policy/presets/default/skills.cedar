// Digest, signature, issuer, revocation, expiry and findings are checked before policy is asked.
// No permit can switch them off.

@id("use-approved-skills")
permit (principal, action in [Action::"admit", Action::"load", Action::"develop", Action::"enrolDirectory"], resource);

@id("try-untrusted")
permit (principal, action == Action::"loadUntrusted", resource);

@id("untrusted-only-when-low-risk")
@reason("Only an L0 or L1 skill with no high or critical finding may be tried without approval.")
@fix("Review and approve it with `skillvisor add REF`.")
forbid (principal, action == Action::"loadUntrusted", resource)
unless { resource.tier <= 1 && context.complete && context.critical == 0 && context.high == 0 };
