# The scene transformer for a GPU and Kaggle's full download. Not run at this size, nor on any GPU.
data_params:
  val_frames: [99]  # one frame of each scene, as in the test set
vector_params:
  max_agents: 32
  max_map_pieces: 64
augment_params:
  scale: 0.05
  drop_neighbours: 0.1
model_params:
  model_type: scene_transformer
  width: 256
  pair_width: 64
  head_width: 512
  num_heads: 8
  encoder_layers: 2
  decoder_layers: 2
  mode_layers: 2
  refine: true
train_params:
  nb_epochs: 50
  epoch_size: 4000000
  batch_size: 2048
  optimizer: nmuon
  initial_lr: 2e-3
  weight_decay: 0.05
  ema_decay: 0.999
  save_period: 5
  num_workers: 4
