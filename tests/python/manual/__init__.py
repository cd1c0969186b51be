"""Runs the examples of README.md and docs/, for test_manual.py."""
