"""From snapshots and outcomes to reports. Everything that leaves here has passed the gate."""
