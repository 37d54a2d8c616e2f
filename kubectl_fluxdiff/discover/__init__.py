"""Evaluating the roots into a frozen snapshot: which owners there are, and what each renders."""
