"""Q-learning and its kin, over the (state, action) pairs of a chain."""
