"""Evaluating a state's roots into a frozen snapshot."""
