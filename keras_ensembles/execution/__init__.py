"""Runs members' jobs in this process, in local workers or on Ray, and stores what they give."""
