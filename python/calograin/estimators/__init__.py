"""Energy estimators. All modules but inputs, layout and catalogue need TensorFlow."""
