"""Using and scoring a trained model."""
