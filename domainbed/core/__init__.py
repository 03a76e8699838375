"""What every other package may use: errors, files, names, seeds and several processes."""
