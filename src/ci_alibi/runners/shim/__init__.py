"""How Alibi gets between a command and a test runner that is not pytest."""
