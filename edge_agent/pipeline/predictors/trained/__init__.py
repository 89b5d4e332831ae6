"""Model folders as predictors: their inputs, their pace, and what they learn while they run."""
