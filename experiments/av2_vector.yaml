# The vector transformer on Argoverse 2. Untuned: we have trained it on a sample of 21 scenarios only.
data_params:
  format: av2
  targets: scored
vector_params:
  max_agents: 32
  max_map_pieces: 128
  radius: 100
augment_params:
  scale: 0.05
  drop_neighbours: 0.1
model_params:
  model_type: vector_transformer
  history_num_frames: 24
  history_step_size: 2
  width: 128
  encoder_layers: 3
train_params:
  nb_epochs: 30
  batch_size: 64
  val_period: 5
  save_period: 5
  initial_lr: 1e-3
  weight_decay: 0.05
