"""The gRPC service and the command line."""
