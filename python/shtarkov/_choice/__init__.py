"""Penalties and features, chosen by code length."""
