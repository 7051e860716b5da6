from hypothesis import HealthCheck, settings

# Seeded, so that a run can be repeated, and without deadlines, so that no test is timed.
settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")
