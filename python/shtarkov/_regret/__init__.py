"""The minimax regret and the code length."""
