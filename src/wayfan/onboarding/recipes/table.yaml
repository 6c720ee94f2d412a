# What `wayfan init` proposes for a table. It adds the window, the modes and the distances that the data calls for.
model_params: {model_type: scene_transformer, width: 64, decoder_layers: 1, mode_layers: 1}
vector_params: {max_agents: 8}
raster_params: {raster_size: 64}
train_params:
  nb_epochs: 6
  epoch_size: 16000
  val_epoch_size: 10000
  batch_size: 128
  initial_lr: 0.012
  weight_decay: 0.1
  num_workers: 0
  optimizer: whitening
  ema_decay: 0.98
augment_params: {mirror: 0.5, scale: 0.1, drop_neighbours: 0.1}  # less any that would make the data untrue
