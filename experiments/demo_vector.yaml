# A small vector transformer. With no --data it trains on the simulated demo.
vector_params:
  max_agents: 6
  max_map_pieces: 10
model_params:
  model_type: vector_transformer
  encoder_layers: 0
train_params:
  nb_epochs: 3
  epoch_size: 32000
  val_epoch_size: 4000
  batch_size: 64
  initial_lr: 2e-3
  weight_decay: 0.05
  num_workers: 1
