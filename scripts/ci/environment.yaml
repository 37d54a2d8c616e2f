# The programs that a review needs. kustomize and helm have the versions that the tests run, in scripts/tools.py.
name: kubectl-fluxdiff
channels: [conda-forge, nodefaults]
dependencies:
  - python==3.13.16
  - pip==26.2.1
  - kustomize==5.8.1
  - kubernetes-helm==4.2.0
