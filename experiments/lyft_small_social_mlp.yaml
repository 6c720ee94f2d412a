# The crowd model on traffic. It reads no map.
base: lyft_small_vector
model_params:
  model_type: social_mlp
train_params:
  nb_epochs: 2
  val_period: 1
