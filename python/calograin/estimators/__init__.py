"""Energy estimators. Every module but inputs and catalogue needs TensorFlow."""
