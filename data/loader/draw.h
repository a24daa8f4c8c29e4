/* What the functions that take rondo_draw_options share. */
#ifndef DATA_LOADER_DRAW_H
#define DATA_LOADER_DRAW_H

#include "data/loader/loader.h"

/* Checks the caller's options, and turns them into a training loader's. */
rondo_status draw_adopt(const rondo_draw_options *given, rondo_draw_options *options,
                        struct loader_options *loading);

#endif
