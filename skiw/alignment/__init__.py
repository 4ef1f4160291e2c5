"""Methods that map the domains into a common feature space."""
