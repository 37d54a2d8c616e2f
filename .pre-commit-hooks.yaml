- id: fluxdiff-check
  name: Check SOPS files
  description: Find broken SOPS files, and Secrets that should be encrypted, without a key or a cluster
  entry: kubectl-fluxdiff check
  language: python
  types: [text]
  require_serial: true
# pre-commit sets unstaged edits aside, so with no untracked files the working tree is what is staged.
- id: fluxdiff-review
  name: Review the staged change
  description: Stop a commit that Flux would refuse or stall on, or that would not work
  entry: kubectl-fluxdiff diff --base HEAD --no-untracked --fail-on dangling,malformed,outage
  language: python
  pass_filenames: false
  always_run: true
- id: fluxdiff-validate
  name: Validate the checkout
  description: Judge all that the checkout renders, in every cluster
  entry: kubectl-fluxdiff validate --no-untracked
  language: python
  pass_filenames: false
  always_run: true
