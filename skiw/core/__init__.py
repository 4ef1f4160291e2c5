"""The data contract and the chores that every estimator shares."""
