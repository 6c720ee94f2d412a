# A raster model for two CPU cores. The raster is its only input.
raster_params:
  raster_size: [64, 32]
  pixel_size: [1.25, 0.75]  # finer across, so that a car's width spans two pixels and shows its heading
  ego_center: [0.25, 0.5]
augment_params:  # without these the backbone learns the training scenes by heart
  mirror: 0.5
  rotate: 4
  scale: 0.1
  shift: 0.5
  drop_neighbours: 0.3
  cutout: 0.5
model_params:
  model_type: regression_multi_mode
  model_architecture: light_cnn
  history_box_frames: [0, 1, 2, 4, 7, 10]
  pooling: learned
  add_box_track: true
train_params:
  nb_epochs: 12
  epoch_size: 80000
  batch_size: 128
  val_period: 3
  initial_lr: 2e-3
  weight_decay: 0.1
  ema_decay: 0.998
  num_workers: 1
