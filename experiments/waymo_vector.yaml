# The vector transformer on Waymo Open Motion. Untuned: it has not been trained on real data.
data_params:
  format: waymo
vector_params:
  max_agents: 32
  max_map_pieces: 128
  radius: 120
augment_params:
  scale: 0.05
  drop_neighbours: 0.1
model_params:
  model_type: vector_transformer
  history_num_frames: 10
  width: 128
  encoder_layers: 3
train_params:
  nb_epochs: 30
  batch_size: 64
  val_epoch_size: 20000
  initial_lr: 1e-3
  weight_decay: 0.05
