# The scene transformer on Argoverse 2. Untuned, and not trained at full size: we have run it on a sample of 21
# scenarios only.
data_params:
  format: av2
  targets: scored
vector_params:
  max_agents: 16
  max_map_pieces: 64
  radius: 100
augment_params:
  scale: 0.05
  drop_neighbours: 0.1
model_params:
  model_type: scene_transformer
  history_num_frames: 24
  history_step_size: 2
  width: 128
  encoder_layers: 1
  mode_layers: 1
  refine: true
train_params:
  nb_epochs: 30
  batch_size: 256
  val_period: 5
  save_period: 5
  initial_lr: 2e-3
  weight_decay: 0.05
