# ETH/UCY in seconds: a small model and no augmentation. The studies of search and adaptation start from it.
data_params:
  format: ethucy
  site: eth
  scene_balance: 0.5
vector_params:
  max_agents: 4
  max_map_pieces: 1
  radius: 10
  look_ahead: 2
model_params:
  model_type: vector_transformer
  width: 32
  encoder_layers: 0
  decoder_layers: 1
train_params:
  nb_epochs: 2
  epoch_size: 38400
  batch_size: 64
  val_period: 2
  initial_lr: 4e-3
  weight_decay: 0.05
  num_workers: 0
