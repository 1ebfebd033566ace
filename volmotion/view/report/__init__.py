"""One HTML file that says how far a model or a run can be trusted."""
