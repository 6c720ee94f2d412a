# A forecaster for a tenth of the scenes, started from a pretrained encoder. Train lyft_small_contrastive first.
base: lyft_small_vector
data_params:
  train_share: 0.1
model_params:
  encoder_layers: 0
train_params:
  init_from: lyft_small_contrastive
  lr_multipliers: {head: 1, rest: 0.3}
  nb_epochs: 1
  epoch_size: 38400
  ema_decay: 0.99
  optimizer_params: {eps: 1e-8}
