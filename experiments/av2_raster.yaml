# A raster model on Argoverse 2. Untuned: we have trained it on a sample of 21 scenarios only.
data_params:
  format: av2
  targets: scored
raster_params:
  raster_size: [128, 96]
  pixel_size: 1.0
  ego_center: [0.25, 0.5]
augment_params:
  rotate: 4
  scale: 0.05
  cutout: 0.5
model_params:
  model_type: regression_multi_mode
  model_architecture: light_cnn
  history_num_frames: 20
  history_box_frames: [0, 2, 5, 10, 20]
  pooling: learned
  add_agent_state: true
train_params:
  nb_epochs: 30
  batch_size: 64
  val_period: 5
  save_period: 5
  initial_lr: 1e-3
  weight_decay: 0.05
