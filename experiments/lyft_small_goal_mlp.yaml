# The model for known goals, on traffic that has none. It reads no map.
base: lyft_small_vector
model_params:
  model_type: goal_mlp
train_params:
  nb_epochs: 2
  val_period: 1
