vector_params: {max_agents: 12, max_map_pieces: 24}
augment_params:
  mirror: 0.5
model_params:
  model_type: vector_transformer
train_params:
  nb_epochs: 3
  epoch_size: 80000
  batch_size: 128
  initial_lr: 2e-3
  weight_decay: 0.05
  ema_decay: 0.998
  num_workers: 0
