"""`tune`: explore an unknown rig, design for it, and prove the controller on it."""
