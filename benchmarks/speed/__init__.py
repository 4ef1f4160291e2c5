"""Time and memory beside the fastest peer."""
