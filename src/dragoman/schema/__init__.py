"""Lowers JSON Schemas to what a provider enforces, and knows the way back."""
