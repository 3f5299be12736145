"""Operators' corrections of the evidence: voided events, links taken back, and holes that were dealt with."""
