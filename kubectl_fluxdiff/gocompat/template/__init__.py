"""Go's text/template between `<<` and `>>`, with the functions that Flux Operator offers.

- `lexer`, `parser`, `nodes`: a template's text becomes a tree
- `executor`, `expressions`, `calls`: the tree is run, within a `budget`, and writes an `output`
- `marks`: which values are secret or unknown. A mark follows a value through every function and branch
- `values`, `printing`, `printf`, `marshal`: Go's types, and how Go writes them
- `functions`: the built-ins, slim-sprig's functions and the operator's own
"""
