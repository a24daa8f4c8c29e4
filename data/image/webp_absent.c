#include "data/image/codec.h"

const struct codec webp_codec = {
    .absence = "this rondo was built without libwebp, so it has no WebP; install libwebp-dev and "
               "build it again",
};
