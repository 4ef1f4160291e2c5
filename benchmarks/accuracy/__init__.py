"""One script a topic; each prints its figures beside their baselines."""
