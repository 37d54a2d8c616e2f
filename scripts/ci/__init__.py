"""What action.yml and the GitLab job of docs/ci.md run."""
