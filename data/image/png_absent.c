#include "data/image/codec.h"

const struct codec png_codec = {
    .absence =
        "this rondo was built without libpng, so it has no PNG; install libpng-dev and build "
        "it again",
};
