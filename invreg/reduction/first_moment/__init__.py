"""The results and tests of inverse regression and SIR."""
