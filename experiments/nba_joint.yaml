# Basketball as 20 whole worlds. They need a deeper network than `nba`'s, and that needs more regularising.
base: nba
data_params:
  metric: joint_min_fde
augment_params:
  scale: 0.15
  drop_neighbours: 0.1
model_params:
  joint: true
  winner_temperature: 0.03  # worlds' mean errors lie close together
  encoder_layers: 2
  decoder_layers: 2
  pair_width: 48
  head_width: 256
train_params:
  weight_decay: 0.4
  ema_decay: 0.995
