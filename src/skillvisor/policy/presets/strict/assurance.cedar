// Applies on top of the default policy.

@id("strict-other-model-family")
@reason("The strict policy needs a review by a person, or by a model that the log shows to be of another family.")
@fix("Have a person review it, or run the writer and the reviewer as workloads on models of two families.")
forbid (principal is Contributor, action == Action::"reviewArtifact", resource is Artifact)
when { principal.kind != "person" && (principal.family == "" || resource.families.containsAny([principal.family, ""])) };

@id("strict-owner-does-not-approve")
@reason("The strict policy does not let anybody approve what their own agent wrote.")
@fix("Have somebody else approve it.")
forbid (principal is Contributor, action in [Action::"approveArtifact", Action::"resolveArtifact"], resource is Artifact)
when { resource.owners.contains(principal.name) };
