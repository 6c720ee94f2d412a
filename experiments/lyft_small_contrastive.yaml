# Contrastive pretraining of the vector transformer's encoder. lyft_finetune starts from it.
base: lyft_small_vector
model_params:
  model_type: contrastive
  encoder: vector
train_params:
  nb_epochs: 2
  epoch_size: 64000
  val_period: 1
  val_epoch_size: 4096
  ema_decay: 0.99
