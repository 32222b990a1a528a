"""Trunk history: the git branch that stores it, and what can be concluded from it."""
