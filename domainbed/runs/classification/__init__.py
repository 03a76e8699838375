"""Runs that classify images."""
