#!/usr/bin/env bash
# Times each convolution of three ResNets beside oneDNN, at the batches that one rank has in
# speed.py. It builds in build/, and needs oneDNN 2, which is libdnnl-dev on Debian 12.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
source scripts/common.sh

cmake -S . -B build >/dev/null
build build onednn_bench >&2 || die "could not build onednn_bench; is libdnnl-dev installed?"
build/onednn_bench resnet20 28x28x1 64
build/onednn_bench resnet18 224x224x3 16
build/onednn_bench resnet50 224x224x3 16
