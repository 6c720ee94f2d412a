"""Ways to blend several members' forecasts into one, and to measure what that gains."""
