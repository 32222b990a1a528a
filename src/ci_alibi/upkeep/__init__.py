"""The bot that opens and closes DISABLED issues."""
