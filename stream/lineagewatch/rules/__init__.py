"""What follows from the state, the policy and the clock."""
