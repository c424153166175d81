"""Claims, the witnesses that weigh them, and the repair of answers."""
