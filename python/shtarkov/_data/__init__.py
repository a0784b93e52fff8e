"""The data model: input checks, scaling and rank."""
