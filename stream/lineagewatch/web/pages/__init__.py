"""The pages that people use.

They need no script, load nothing from elsewhere, and fit a phone. Each warns when the monitor is not caught up, and of
rejected events and gaps. They ignore parameters that they do not know, which the API refuses.
"""
