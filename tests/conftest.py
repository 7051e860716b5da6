import pytest
from hypothesis import HealthCheck, settings

from support.servers import running_server

# Seeded, so that a run can be repeated, and without deadlines, so that no test is timed.
settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def server():
    """A server with the default settings, for tests that leave it running."""
    with running_server() as running:
        yield running
