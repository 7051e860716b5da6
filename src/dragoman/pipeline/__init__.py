"""The ways of a request, a reply and a check, from the service's messages to its answers. No I/O."""
