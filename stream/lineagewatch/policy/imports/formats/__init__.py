"""One reader for each kind of file that a policy can import."""
