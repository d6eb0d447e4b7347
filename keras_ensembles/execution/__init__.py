"""Trains members in this process, in local workers or on Ray, and stores the results."""
