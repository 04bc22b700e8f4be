"""Tests that run at a real CPU's pace."""
