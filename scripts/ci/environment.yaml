# The programs that a review needs. They have the versions that the tests run, in scripts/tools.py.
name: kubectl-fluxdiff
channels: [conda-forge, nodefaults]
dependencies:
  - python==3.13.16
  - pip==26.2.1
  - kustomize==5.8.1
  - kubernetes-helm==4.2.0
  - etcd==3.4.16
  - kubernetes-server==1.34.3
