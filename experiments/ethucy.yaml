# ETH/UCY, leaving one site out. Choose it with --set data_params.site=hotel.
data_params:
  format: ethucy
  site: eth
  scene_balance: 0.5
vector_params:
  max_agents: 6
  max_map_pieces: 1
  radius: 10
  look_ahead: 2
augment_params:
  mirror: 0.5
  scale: 0.3
model_params:
  model_type: vector_transformer
  decoder_layers: 1
train_params:
  nb_epochs: 10
  epoch_size: 40000
  batch_size: 128
  val_period: 2
  initial_lr: 2e-3
  weight_decay: 0.05
  ema_decay: 0.998
  num_workers: 0
