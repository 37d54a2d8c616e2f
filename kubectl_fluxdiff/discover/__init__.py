"""Which Kustomizations there are, and which folder each source is."""
