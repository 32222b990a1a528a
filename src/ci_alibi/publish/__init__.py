"""The pull request's one comment, and what the commit's other jobs add to it."""
