#ifndef UTIL_SPATIAL_AXES_H
#define UTIL_SPATIAL_AXES_H

/* An axis that a signal or an image lacks has the size 1. */
enum { AXIS_DEPTH, AXIS_HEIGHT, AXIS_WIDTH, AXES };

#endif
