# Waymo's interaction challenge: six worlds of a scenario's targets. Untuned: it has not been trained on real data.
data_params:
  format: waymo
  task: interaction
vector_params:
  max_agents: 32
  max_map_pieces: 128
  radius: 120
augment_params:
  scale: 0.05
  drop_neighbours: 0.1
model_params:
  model_type: scene_transformer
  joint: true
  history_num_frames: 10
  width: 128
  encoder_layers: 1
train_params:
  nb_epochs: 30
  batch_size: 256
  val_epoch_size: 20000
  initial_lr: 2e-3
  weight_decay: 0.05
