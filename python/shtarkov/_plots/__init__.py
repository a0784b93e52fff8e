"""The pictures of results. `shtarkov.plot` exports them."""
