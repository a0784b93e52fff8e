"""What a fit can support."""
