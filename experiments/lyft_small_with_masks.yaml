base: lyft_small_raster
model_params:
  model_type: regression_multi_mode_with_masks
  add_agent_state: true
train_params:
  nb_epochs: 2
