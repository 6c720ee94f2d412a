base: lyft_small_raster
model_params:
  model_type: segmentation_and_regression
  add_agent_state: true
train_params:
  nb_epochs: 2
  epoch_size: 50000
