"""The results and tests of SAVE, directional regression and pHd."""
