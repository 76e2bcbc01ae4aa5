"""The config, the stored run, and scoring with it."""
