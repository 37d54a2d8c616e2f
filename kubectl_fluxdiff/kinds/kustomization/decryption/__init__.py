"""SOPS in a build: before it, after it, and when a file cannot be used."""
