"""Planning, checking and launching the jobs of a sweep. `status` and tables import no torch."""
