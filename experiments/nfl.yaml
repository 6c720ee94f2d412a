# The NFL's Big Data Bowl 2026, in folds by game. `wayfan init FOLDER` writes an experiment on top of this one, with
# fewer earlier starts, agents and steps of history if the plays are short or have few players.
data_params:
  format: nfl
  folds: 5
  earlier_starts: 10
  features:
    numbers: [a]
    categories: [player_role, player_position]
    angles: [o]
    points: [[ball_land_x, ball_land_y]]
    pitch: [[0, 120], [0, 53.3]]
    max_categories: 20
vector_params:
  max_agents: 12
  radius: 100
  look_ahead: 1
augment_params:
  mirror: 0.5
model_params:
  model_type: goal_mlp
  history_num_frames: 9
  loss: gaussian_velocity
  mirror_average: true
train_params:
  nb_epochs: 6
  batch_size: 128
  val_period: 6
  save_period: 6
  initial_lr: 4e-3
  weight_decay: 0.2
  grad_clip: 1
  scheduler: warmup_linear
  ema_decay: 0.995
  num_workers: 0
