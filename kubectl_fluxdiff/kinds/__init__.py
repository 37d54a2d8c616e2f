"""A room for each kind of owner, with its rules, its rendering, its applying and its tracing."""
