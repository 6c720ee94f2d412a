# The same network, trained to forecast 20 whole worlds.
base: nba
data_params:
  metric: joint_min_fde
model_params:
  joint: true
  winner_temperature: 0.03  # worlds' mean errors lie close together
