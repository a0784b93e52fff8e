"""The methods that sum every term: ``enumerate`` and ``count``."""
