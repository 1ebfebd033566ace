"""The published shift predictors that the transformer is held against."""
