# The scene transformer, for a minute or two of one CPU core.
vector_params:
  max_agents: 8
  max_map_pieces: 16
augment_params:
  mirror: 0.5
  scale: 0.1
  drop_neighbours: 0.2
  drop_map: 0.05
model_params:
  model_type: scene_transformer
  width: 64
  decoder_layers: 1
  mode_layers: 1
  refine: true
train_params:
  nb_epochs: 4
  epoch_size: 160000
  batch_size: 640
  val_period: 2
  optimizer: nmuon
  initial_lr: 6e-3
  weight_decay: 0.2
  scheduler_share: 0.5  # at a low rate it would learn its few scenes by heart
  ema_decay: 0.995
  num_workers: 0
