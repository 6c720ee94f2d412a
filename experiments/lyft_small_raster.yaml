raster_params:
  raster_size: [64, 32]
  pixel_size: [1.25, 1.25]
  ego_center: [0.25, 0.5]
augment_params:
  mirror: 0.5
model_params:
  model_type: regression_multi_mode
  model_architecture: light_cnn
  history_box_frames: [0, 1, 2, 4, 7, 10]
  pooling: flatten
  add_box_track: true
train_params:
  nb_epochs: 3
  epoch_size: 80000
  batch_size: 128
  initial_lr: 2e-3
  weight_decay: 0.05
  ema_decay: 0.998
  num_workers: 0
