// The skill is verified before policy is asked, and the gate keeps its own rules. No permit can switch either off.

@id("run-in-sandbox")
permit (
  principal,
  action in [Action::"runCommand", Action::"runScript", Action::"runAgent", Action::"applyChange"],
  resource
);

@id("run-unconfined-with-consent")
permit (principal, action == Action::"runUnconfined", resource);
