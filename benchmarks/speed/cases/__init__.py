"""What is timed, one file a family."""
