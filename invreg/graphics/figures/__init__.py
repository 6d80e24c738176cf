"""The pictures that matplotlib draws."""

from invreg.core.extras import require

require("matplotlib", "plot")
