"""`report.html`: whether to trust a model, for someone who is no data scientist."""
