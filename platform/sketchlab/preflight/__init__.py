"""What `plan` checks and estimates before anything trains."""
