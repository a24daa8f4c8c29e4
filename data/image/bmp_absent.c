#include "data/image/codec.h"

const struct codec bmp_codec = {
    .absence = "this rondo was built without stb_image, so it has no BMP; install libstb-dev and "
               "build it again",
};
