# Contrastive pretraining of lyft_small_raster's encoder.
base: lyft_small_raster
model_params:
  model_type: contrastive
  encoder: raster
train_params:
  nb_epochs: 2
  epoch_size: 64000
  val_period: 1
  val_epoch_size: 4096
  ema_decay: 0.99
