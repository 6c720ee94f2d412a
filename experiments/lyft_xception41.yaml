# The recipe of the Lyft competition's third place, for a GPU and Kaggle's full download. wayfan has not been trained
# at this size; nb_epochs ends the fourth cosine cycle.
data_params:
  val_frames: [99]  # one frame of each scene, as in the test set
raster_params:
  raster_size: [224, 224]
  pixel_size: [0.5, 0.5]
  ego_center: [0.25, 0.5]
model_params:
  model_type: regression_multi_mode
  model_architecture: xception41
  pretrained: true
  history_box_frames: [0, 1, 2, 4, 8]
  pooling: learned
  width: 1024
train_params:
  nb_epochs: 116
  epoch_size: 200000
  batch_size: 64
  optimizer: sgd
  initial_lr: 1e-2
  scheduler: CosineAnnealingWarmRestarts
  scheduler_period: 16
  scheduler_t_mult: 1.41421
  grad_clip: 2
  save_period: 4
  num_workers: 4
