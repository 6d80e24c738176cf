"""The forward fit on arrays: y depends on the predictors' curves through d indices and a link."""
