# Argoverse 2's multi-agent challenge: six worlds of all the scored agents. Untuned, and not trained at full size: we
# have run it on a sample of 21 scenarios only.
data_params:
  format: av2
  multi_agent: true
vector_params:
  max_agents: 16
  max_map_pieces: 64
  radius: 100
augment_params:
  scale: 0.05
  drop_neighbours: 0.1
model_params:
  model_type: scene_transformer
  joint: true
  num_modes: 6
  history_num_frames: 24
  history_step_size: 2
  width: 128
  encoder_layers: 1
train_params:
  nb_epochs: 30
  batch_size: 256
  val_period: 5
  save_period: 5
  initial_lr: 2e-3
  weight_decay: 0.05
