"""For each method: its settings, what a task computes, and the model that results."""
