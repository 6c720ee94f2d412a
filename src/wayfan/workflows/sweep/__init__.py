"""Search over settings: each trial is a run, and Optuna proposes the next."""
