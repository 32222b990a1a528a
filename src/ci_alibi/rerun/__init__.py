"""Performs the runs that experiments ask for, within the budget."""
