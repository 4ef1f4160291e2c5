"""Networks. The only part of skiw that imports torch."""
