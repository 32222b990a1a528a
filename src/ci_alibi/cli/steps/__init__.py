"""The steps of the action and the reusable workflows, as `python -m ci_alibi.cli.steps NAME`. Not for users."""
