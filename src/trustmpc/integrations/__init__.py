"""Adapters for other libraries. Each is a module of its own, since it imports that library."""
