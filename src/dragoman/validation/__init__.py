"""Checks a model's output against the caller's own schema."""

from dragoman.validation.check import check_output

__all__ = ["check_output"]
