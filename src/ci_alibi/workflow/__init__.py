"""The reusable workflow's decisions, and the starter files that `alibi init` writes."""
