base: constant_velocity
