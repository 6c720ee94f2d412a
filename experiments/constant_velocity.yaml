# The baseline. It has nothing to learn, so training only validates it.
model_params:
  model_type: constant_velocity
train_params:
  batch_size: 512
