"""Runs that segment scans. Only they need SimpleITK."""
