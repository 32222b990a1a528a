"""Test reports in: JUnit XML."""
