"""The only way for an object's content, or another program's words, to reach the user.

- `placeholders`: what stands for an encrypted value, in `build` and in a dry-run
- `twins`: copies of an object with its secret-derived values hidden
- `patches`: the twin of a patch whose origin is unknown
- `credentials`, `credential_names`: what is plainly a credential, although nothing marks it
- `content`: both sides of a diff, hidden together
- `text`: the registry of secret values, and the spellings in which programs repeat them
- `statuses`: the parts of a controller's message that cannot hold a secret
- `gate`: every message, name and problem, on its way into a report
"""

HIDDEN = "***"
