# Argoverse 2's multi-agent challenge: six worlds of all the scored agents. Like its base, not trained at full size.
base: av2_scene
data_params:
  multi_agent: true
model_params:
  joint: true
  num_modes: 6
