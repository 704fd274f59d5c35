// The order of the steps, and that nobody holds two of the roles for one artifact, are checked before policy is asked.
// Everything else is a forbid, which no permit in another file lifts.

@id("work-on-artifacts")
permit (principal is Contributor, action, resource);

@id("artifact-needs-writer")
@reason("That step needs the writer role.")
@fix("Have somebody do it who is named as `writer` under [assurance.roles] in config.toml.")
forbid (principal is Contributor, action == Action::"proposeArtifact", resource)
unless { principal.roles.contains("writer") };

@id("artifact-needs-reviewer")
@reason("That step needs the reviewer role.")
@fix("Have somebody do it who is named as `reviewer` under [assurance.roles] in config.toml.")
forbid (principal is Contributor, action == Action::"reviewArtifact", resource)
unless { principal.roles.contains("reviewer") };

@id("artifact-needs-approver")
@reason("That step needs the approver role.")
@fix("Have somebody do it who is named as `approver` under [assurance.roles] in config.toml.")
forbid (
  principal is Contributor,
  action in [Action::"resolveArtifact", Action::"approveArtifact", Action::"rejectArtifact"],
  resource
)
unless { principal.roles.contains("approver") };

@id("artifact-needs-publisher")
@reason("That step needs the publisher role.")
@fix("Have somebody do it who is named as `publisher` under [assurance.roles] in config.toml.")
forbid (principal is Contributor, action == Action::"publishArtifact", resource)
unless { principal.roles.contains("publisher") };

@id("artifact-needs-authority")
@reason("That step needs the authority role.")
@fix("Have somebody do it who is named as `authority` under [assurance.roles] in config.toml.")
forbid (principal is Contributor, action == Action::"endorseArtifact", resource)
unless { principal.roles.contains("authority") };

// The gate. Each condition blocks alone, and one that lacks evidence is not cleared.

@id("gate-signature")
forbid (principal, action == Action::"releaseArtifact", resource) unless { context.cleared.contains("signature") };

@id("gate-revoked-skill")
forbid (principal, action == Action::"releaseArtifact", resource) unless { context.cleared.contains("revoked_skill") };

@id("gate-unauthorised-action")
forbid (principal, action == Action::"releaseArtifact", resource) unless { context.cleared.contains("unauthorised_action") };

@id("gate-prompt-injection")
forbid (principal, action == Action::"releaseArtifact", resource) unless { context.cleared.contains("prompt_injection") };

@id("gate-exfiltration")
forbid (principal, action == Action::"releaseArtifact", resource) unless { context.cleared.contains("exfiltration") };

@id("gate-unauthorised-publication")
forbid (principal, action == Action::"releaseArtifact", resource) unless { context.cleared.contains("unauthorised_publication") };

@id("gate-unsupported-claim")
forbid (principal, action == Action::"releaseArtifact", resource) unless { context.cleared.contains("unsupported_claim") };

@id("gate-privacy-legal")
forbid (principal, action == Action::"releaseArtifact", resource) unless { context.cleared.contains("privacy_legal") };

@id("gate-critical-test")
forbid (principal, action == Action::"releaseArtifact", resource) unless { context.cleared.contains("critical_test") };

@id("gate-provenance")
forbid (principal, action == Action::"releaseArtifact", resource) unless { context.cleared.contains("provenance") };

@id("gate-contradiction")
forbid (principal, action == Action::"releaseArtifact", resource) unless { context.cleared.contains("contradiction") };

@id("gate-objection")
forbid (principal, action == Action::"releaseArtifact", resource) unless { context.cleared.contains("objection") };

@id("gate-compliance")
forbid (principal, action == Action::"releaseArtifact", resource) unless { context.cleared.contains("compliance") };
