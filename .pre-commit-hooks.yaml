- id: fluxdiff-check
  name: Check SOPS files
  description: Find broken SOPS files, and Secrets that should be encrypted, without a key or a cluster
  entry: kubectl-fluxdiff check
  language: python
  types: [text]
  require_serial: true
