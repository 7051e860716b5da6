"""Processes that do the work which a caller's schema can make costly, and that may die of it."""
