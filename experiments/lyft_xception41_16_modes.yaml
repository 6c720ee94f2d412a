# Sixteen modes give an ensemble more to choose from. Its own submission is reduced to three.
base: lyft_xception41
model_params:
  num_modes: 16
