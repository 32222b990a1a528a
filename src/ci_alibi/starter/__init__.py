"""What `alibi init` finds out about a project, and the workflows that it writes."""
