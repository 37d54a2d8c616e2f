"""OCIRepositories."""
