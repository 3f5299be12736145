"""The kinds of receiver that alerts can go to."""
