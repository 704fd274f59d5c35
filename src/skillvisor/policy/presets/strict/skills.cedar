// Applies on top of the default policy.

@id("strict-no-untrusted")
@reason("The strict policy loads no skill without approval.")
@fix("Submit it for review with `skillvisor submit REF`.")
forbid (principal, action == Action::"loadUntrusted", resource);

@id("strict-no-overrides")
@reason("The strict policy does not let an edited copy stand in for a remote skill.")
@fix("Delete the copy, or move it to a path of its own under .atskills/.")
forbid (principal, action in [Action::"admit", Action::"load"], resource)
when { resource.overrides != "" };

@id("strict-no-directory-lines")
@reason("The strict policy makes skills resident only one by one.")
@fix("Replace the line with one for each skill; `skillvisor install REF` writes them.")
forbid (principal, action == Action::"enrolDirectory", resource);

@id("strict-no-dev")
@reason("The strict policy has every edit reviewed.")
@fix("Submit the folder with `skillvisor submit REF`.")
forbid (principal, action == Action::"develop", resource);

@id("strict-two-people")
@reason("The strict policy needs one person to submit a skill and another to approve it.")
@fix("Run `skillvisor submit REF` and commit the lock, then have a teammate run `skillvisor approve REF`.")
forbid (principal, action in [Action::"admit", Action::"load"], resource)
when { resource.submitter == resource.approver };
