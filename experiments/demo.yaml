# A small raster model. With no --data it trains on the simulated demo.
raster_params:
  raster_size: [48, 32]
  pixel_size: [1.5, 1.5]
  ego_center: [0.25, 0.5]
model_params:
  model_type: regression_multi_mode
  model_architecture: light_cnn
  history_box_frames: [0, 2, 5, 10]
  add_agent_state: true
train_params:
  nb_epochs: 3
  epoch_size: 32000
  val_epoch_size: 4000
  batch_size: 64
  initial_lr: 2e-3
  weight_decay: 0.05
  num_workers: 1
