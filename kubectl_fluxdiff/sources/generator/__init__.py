"""ExternalArtifacts, as an ArtifactGenerator assembles them."""
