"""Scripts that measure accuracy and speed."""
