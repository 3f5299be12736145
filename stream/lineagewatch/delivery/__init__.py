"""Gets published alerts to people: Alertmanager, signed webhooks and Slack."""
