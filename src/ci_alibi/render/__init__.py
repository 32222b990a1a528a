"""Results out: terminal, Markdown and workflow commands."""
