"""What the commands do, from end to end."""
