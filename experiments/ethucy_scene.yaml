# ETH/UCY with the scene transformer, leaving one site out: --set data_params.site=hotel. One recipe serves all five.
data_params:
  format: ethucy
  site: eth
  scene_balance: 0.4  # or the two crowded files would be most of the training
vector_params:
  max_agents: 12
  radius: 15
  look_ahead: 2
augment_params:
  mirror: 0.5
  scale: 0.3
  drop_neighbours: 0.35
  uneven_noise: 0.1  # some sites were marked frame by frame, and others along smooth curves
model_params:
  model_type: scene_transformer
  motion: positions
  use_map: false
train_params:
  nb_epochs: 12
  epoch_size: 100000
  batch_size: 512
  val_period: 2
  save_period: 12
  optimizer: nmuon
  initial_lr: 6e-3
  weight_decay: 0.05
  num_workers: 0
