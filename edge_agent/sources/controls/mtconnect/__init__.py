"""Reading an MTConnect agent."""
