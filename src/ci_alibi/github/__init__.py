"""Every call of the GitHub API, and the context that Actions provides."""
