"""A gateway's config, models and state in one zip file, and back."""
