#include "data/image/codec.h"

const struct codec jpeg_codec = {
    .absence = "this rondo was built without libjpeg-turbo, so it has no JPEG; install libjpeg-dev "
               "and build it again",
};
