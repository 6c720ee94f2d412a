# ETH/UCY in seconds: a small model and no augmentation. The studies of search and adaptation start from it.
data_params:
  format: ethucy
  site: eth
  scene_balance: 0.5
vector_params:
  max_agents: 4
  radius: 10
  look_ahead: 2
model_params:
  model_type: social_mlp
  width: 96
  encoder_layers: 1
train_params:
  nb_epochs: 2
  epoch_size: 76800
  batch_size: 128
  val_period: 2
  initial_lr: 5e-3
  weight_decay: 0.05
  num_workers: 0
