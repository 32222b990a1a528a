"""Which tests are turned off, where, and which of them a pull request claims to fix."""
