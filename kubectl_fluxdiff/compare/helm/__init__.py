"""The objects that HelmReleases install, against the deployed release or a revision."""
