"""A cluster, whose live owners tell what they have applied."""
