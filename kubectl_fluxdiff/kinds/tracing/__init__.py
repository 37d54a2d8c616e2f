"""What the tracers of all kinds share."""
