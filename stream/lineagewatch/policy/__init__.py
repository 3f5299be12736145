"""The policy file: what people assert where the events are silent."""
