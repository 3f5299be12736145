"""Keeps Prometheus Alertmanager in step. It is sent the present state of the alerts, and no notifications."""
