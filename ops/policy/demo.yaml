# For the demo profile, whose faults last a minute each.
controller: Example Bank
grace: 5s
erasure:
  warn_after: 5s
