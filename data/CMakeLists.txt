# Data sets, the loader and packing.
