"""One module for each command, with `add_arguments` and `run`. Heavy imports wait until `run`, so --help is instant."""
