"""What a real API server says that applying an object does."""
