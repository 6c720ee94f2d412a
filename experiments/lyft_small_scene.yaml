# The scene transformer, for ten minutes of one CPU core.
vector_params:
  max_agents: 8
  max_map_pieces: 16
augment_params:
  mirror: 0.5
  scale: 0.05
  drop_neighbours: 0.2
  drop_map: 0.05
model_params:
  model_type: scene_transformer
train_params:
  nb_epochs: 4
  epoch_size: 80000
  batch_size: 384
  val_period: 4
  initial_lr: 4e-3
  weight_decay: 0.05
  ema_decay: 0.99
  num_workers: 0
