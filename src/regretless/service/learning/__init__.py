"""What runs off the request path: finishing decisions, monitoring and training."""
