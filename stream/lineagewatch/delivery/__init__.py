"""Sends alerts to Alertmanager, signed webhooks and Slack, and the outcomes of requests to a ticket system."""
