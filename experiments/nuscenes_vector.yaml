# The vector transformer on nuScenes. Untuned, and never trained on real data: it has run on made-up tables only.
data_params:
  format: nuscenes
vector_params:
  max_agents: 32
  max_map_pieces: 192
  radius: 100
augment_params:
  mirror: 0.5  # Singapore drives on the left, and Boston on the right
  scale: 0.05
  drop_neighbours: 0.1
model_params:
  model_type: vector_transformer
  width: 128
  encoder_layers: 3
train_params:
  nb_epochs: 40
  batch_size: 64
  val_period: 2
  save_period: 2
  initial_lr: 1e-3
  weight_decay: 0.05
