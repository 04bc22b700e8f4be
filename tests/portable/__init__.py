"""The portable file, on this machine and outside Slurm."""
