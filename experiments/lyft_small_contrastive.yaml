# Contrastive pretraining of a small vector transformer's encoder. lyft_finetune starts from it.
base: lyft_small_vector
model_params:
  model_type: contrastive
  encoder: vector
  encoder_layers: 0
train_params:
  nb_epochs: 1
  epoch_size: 76800
  val_epoch_size: 8192
  ema_decay: 0.99
  optimizer_params: {eps: 1e-8}
