"""What explanations, drift checks, active learning and distillation ask of each target."""
