#!/usr/bin/env bash
# Installs what is missing, builds rondo, and runs its tests.
# Any arguments go to CTest, as in: tests/run.sh -R cli
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/common.sh

install_packages check curl dataset-fashion-mnist
cmake -S . -B build -DRONDO_TESTS=ON
build build
run_tests build "$@"
