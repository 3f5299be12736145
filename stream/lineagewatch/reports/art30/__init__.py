"""The record of processing activities under Art. 30 GDPR."""
