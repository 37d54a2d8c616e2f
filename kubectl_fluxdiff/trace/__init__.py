"""From a live object up to its owners, its source and its file."""
