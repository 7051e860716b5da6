"""What each provider accepts, as data."""

from dragoman.profiles.registry import Profiles, Rules, built_in

__all__ = ["Profiles", "Rules", "built_in"]
