"""Reinforcement learning: environments as arrays, policies, planning, and PPO."""
