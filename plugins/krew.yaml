# The source of the krew manifest. `make dist` adds the version and each platform's uri and sha256,
# and writes the result to dist/fluxdiff.yaml.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: fluxdiff
spec:
  shortDescription: Preview what Flux CD will change in a cluster
  description: |
    Renders a git checkout as Flux's kustomize-controller does, and shows how
    the cluster would change if it were merged. Also traces live objects back
    to the files that define them, and checks SOPS files without their keys.
    It only reads and dry-runs, and a diff never shows a Secret's values.
  caveats: |
    These programs must be on PATH:
    * python3, version 3.11 to 3.15 (or name one in FLUXDIFF_PYTHON)
    * git
    * sops, only to decrypt
    * helm, only to render HelmReleases
    kustomize is used if it is on PATH, and is faster than kubectl's own.
  platforms:
    - selector:
        matchLabels: {os: linux, arch: amd64}
      bin: kubectl-fluxdiff
    - selector:
        matchLabels: {os: linux, arch: arm64}
      bin: kubectl-fluxdiff
    - selector:
        matchLabels: {os: darwin, arch: amd64}
      bin: kubectl-fluxdiff
    - selector:
        matchLabels: {os: darwin, arch: arm64}
      bin: kubectl-fluxdiff
