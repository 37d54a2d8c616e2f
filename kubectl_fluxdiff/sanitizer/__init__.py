"""The only way for an object's content, or another program's words, to reach the user.

- `placeholders`: what stands for an encrypted value, in `build` and in a dry-run
- `twins`: copies of an object with its secret-derived values hidden
- `masking`: both sides of a diff, hidden together
- `text`: error and status messages
"""

HIDDEN = "***"
