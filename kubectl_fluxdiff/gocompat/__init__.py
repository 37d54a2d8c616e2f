"""What Go does and Python does not: templates, YAML scalars, patterns, versions and quantities."""
