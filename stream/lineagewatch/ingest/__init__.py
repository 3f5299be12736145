"""Events to facts, on Faust, in a process of its own."""
