- id: skillvisor-scan
  name: Scan skills
  description: Analyses each skill that has a changed file, and fails on a critical finding.
  entry: skillvisor scan --changed
  language: python
  require_serial: true
