"""Training MUNIT translators, keeping them, and knowing what they saw."""
