"""Processes, git, files, errors and the one masker of secrets."""
