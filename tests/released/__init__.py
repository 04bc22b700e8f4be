"""What a release wrote and offered goes on working."""
