base: lyft_xception41
model_params:
  model_architecture: xception71
