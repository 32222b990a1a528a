"""Everything that runs: processes, throwaway checkouts, the budget."""
