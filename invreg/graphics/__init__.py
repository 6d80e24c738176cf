"""Pictures of arrays. Results import these modules inside their plot methods."""

from invreg.core.extras import require

require("matplotlib", "plot")
