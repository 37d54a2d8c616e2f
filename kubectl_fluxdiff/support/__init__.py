"""What every layer builds on: errors, limits, threads, records and documents."""
