"""A real Slurm cluster in a throw-away QEMU guest, for tests, benchmarks and the demo."""
