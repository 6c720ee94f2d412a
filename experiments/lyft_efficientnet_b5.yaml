base: lyft_xception41
model_params:
  model_architecture: tf_efficientnet_b5
