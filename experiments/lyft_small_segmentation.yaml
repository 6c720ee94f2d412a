base: lyft_small_raster
raster_params:
  raster_size: [80, 32]  # 96 m ahead, as it cannot predict beyond its raster
  pixel_size: [1.5, 1.0]
  ego_center: [0.2, 0.5]
model_params:
  model_type: segmentation
  history_box_frames: [0, 5]
  add_agent_state: true
train_params:
  nb_epochs: 2
  epoch_size: 32000
  batch_size: 32
  initial_lr: 4e-3
  weight_decay: 0.01
