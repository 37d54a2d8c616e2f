"""A source reference in, a tree of files out: the checkout, a mapped folder or a generated artifact."""
