"""What a run can tell about itself: metrics, the report, explanations and drift."""
