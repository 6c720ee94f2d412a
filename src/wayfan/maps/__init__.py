"""Road maps, whatever the data set."""
