"""Methods that weight the source rows."""
