# The vector transformer, for two CPU cores.
vector_params:
  max_agents: 8
  max_map_pieces: 20
augment_params:
  mirror: 0.5
  scale: 0.05
  drop_neighbours: 0.2
  drop_map: 0.05
model_params:
  model_type: vector_transformer
train_params:
  nb_epochs: 8
  epoch_size: 80000
  batch_size: 128
  val_period: 2
  initial_lr: 2e-3
  weight_decay: 0.05
  ema_decay: 0.998
  num_workers: 0  # vector batches are so cheap that another thread only gets in the way
