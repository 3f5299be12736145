"""The running service: the monitor loop, the publisher, health and metrics."""
