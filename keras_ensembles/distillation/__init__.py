"""Knowledge distillation: one small network that is trained on a run's predictions."""
