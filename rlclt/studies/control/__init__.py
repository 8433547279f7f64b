"""What `inspect` and a run add for Q-learning, and for a recursion with several roots."""
