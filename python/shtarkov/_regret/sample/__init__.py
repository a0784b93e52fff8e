"""The method ``sample``: importance sampling of labelings."""
