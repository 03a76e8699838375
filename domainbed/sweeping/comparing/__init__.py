"""`compare`: a sweep over a few methods, with defaults that suit the data and the hardware."""
