"""The decisions of the reusable workflow: which legs run, what a rerun request means, and the one verdict."""
