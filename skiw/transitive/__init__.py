"""Methods that transfer through an intermediate domain."""
