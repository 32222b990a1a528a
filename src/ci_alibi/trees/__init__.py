"""The trees that reruns test: which commit, what differs, a checkout of it, and the checks on what a run opened."""
