# Contrastive pretraining of lyft_small_raster's encoder.
base: lyft_small_raster
model_params:
  model_type: contrastive
  encoder: raster
train_params:
  nb_epochs: 1
  epoch_size: 76800
  val_epoch_size: 8192
  ema_decay: 0.99
  optimizer_params: {eps: 1e-8}
