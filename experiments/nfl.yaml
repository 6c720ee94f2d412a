# The NFL's Big Data Bowl 2026, in folds by game. `wayfan init FOLDER` writes an experiment on top of this one.
data_params:
  format: nfl
  folds: 5
  earlier_starts: 10
  features:
    numbers: [s, a, num_frames_output]
    categories: [player_role, player_side, player_position]
    angles: [dir, o]
    points: [[ball_land_x, ball_land_y]]
vector_params:
  max_agents: 12
  max_map_pieces: 1
  radius: 60
  look_ahead: 1
augment_params:
  mirror: 0.5
model_params:
  model_type: vector_transformer
  history_num_frames: 7
  knot_steps: [1, 3, 5, 7, 10, 13, 16, 20, 25, 30, 40]  # most flights take about 10 of the 100 frames
  loss: huber_velocity
train_params:
  nb_epochs: 8
  epoch_size: 25000
  batch_size: 256
  save_period: 8
  optimizer: nmuon
  initial_lr: 4e-3
  weight_decay: 0.05
  num_workers: 0
