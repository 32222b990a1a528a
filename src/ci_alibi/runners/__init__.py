"""How to select and run tests, one module for each test runner."""
