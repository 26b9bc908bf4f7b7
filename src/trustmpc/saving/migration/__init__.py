"""Bring what older versions saved up to date. What is new starts at its neutral value."""
