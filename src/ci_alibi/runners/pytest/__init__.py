"""pytest, driven through the probe."""
