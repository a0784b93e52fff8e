"""Long work: shards, executors, checkpoints and forecasts of time."""
