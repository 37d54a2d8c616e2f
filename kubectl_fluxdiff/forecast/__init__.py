"""What follows from the changes: what will stall, what the API server would refuse, and what is risky."""
