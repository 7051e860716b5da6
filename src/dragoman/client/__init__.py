"""A thin client of the service."""
