base: lyft_small_raster
model_params:
  model_type: attention
  add_agent_state: true
train_params:
  nb_epochs: 2
