"""Vowpal Wabbit's log formats: its text, and the DSJSON of Decision Service and Personalizer."""
