"""Finds what keeps a list of activities from standing on emitted evidence alone."""

from lineagewatch.reports.art30.model import Activity
from lineagewatch.reports.scope import Reason, reason
from lineagewatch.reports.words import Words


def purpose_reasons(activities: list[Activity], say: Words) -> list[Reason]:
    """List the purposes and legal bases that no run backs. An activity on no personal data needs neither."""
    jobs = [activity for activity in activities if activity.job]
    needing = [activity for activity in activities if activity.personal is not False]
    return [
        reason(
            "no_purpose",
            say("Jobs or listed activities without a purpose"),
            (activity.name for activity in needing if not activity.purpose),
        ),
        reason(
            "no_legal_basis",
            say("Jobs or listed activities without a valid legal basis"),
            (activity.name for activity in needing if not activity.legal_basis_valid),
        ),
        reason(
            "asserted_purpose",
            say("Jobs whose purpose or legal basis only the policy gives"),
            (
                activity.name
                for activity in jobs
                if any(said and said.origin != "emitted" for said in (activity.purpose, activity.legal_basis))
            ),
        ),
    ]
