"""Training in several processes, and under a cluster scheduler."""
