#include "data/image/codec.h"

const struct codec tiff_codec = {
    .absence = "this rondo was built without libtiff 4.5 or later, so it has no TIFF; install "
               "libtiff-dev and build it again",
};
