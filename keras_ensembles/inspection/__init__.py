"""What a run can tell of itself: figures, the report, explanations and suggestions."""
