# shellcheck shell=bash
# What examples/quickstart.sh, tests/run.sh and .ci/run share. Source it from the project's root.

# The Debian and Ubuntu packages behind a full build of rondo.
build_packages=(
    gcc g++ gfortran libc6-dev make cmake pkg-config
    libopenmpi-dev openmpi-bin libhdf5-dev zlib1g-dev libjansson-dev libjpeg-dev libpng-dev
    libtiff-dev libwebp-dev libstb-dev libexif-dev libutf8proc-dev libcsv-dev libzip-dev
    libprotobuf-c-dev protobuf-c-compiler libmicrohttpd-dev
)

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

# install_packages [PACKAGE...]: installs whichever of these and of build_packages are missing.
# Where it cannot, it says so and goes on, since the libraries may have come some other way.
install_packages() {
    local package missing=() as_root=(env DEBIAN_FRONTEND=noninteractive)
    if ! command -v apt-get >/dev/null; then
        say "This system has no apt-get. It needs its own versions of: ${build_packages[*]} $*"
        return
    fi
    for package in "${build_packages[@]}" "$@"; do
        # shellcheck disable=SC2016 # the braces are dpkg's
        if [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) != *[ih]i* ]]; then
            missing+=("$package")
        fi
    done
    ((${#missing[@]})) || return 0

    if ((EUID == 0)); then
        say "Installing ${missing[*]}"
    elif command -v sudo >/dev/null; then
        say "Installing, with sudo: ${missing[*]}"
        as_root=(sudo "${as_root[@]}")
    else
        say "Going on without these packages, which only root can install: ${missing[*]}"
        return
    fi
    # One unreachable source, perhaps of no use here, is enough to fail an update.
    "${as_root[@]}" apt-get -qq update || say "Not every package list could be updated"
    "${as_root[@]}" apt-get -qq -y -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 \
        --no-install-recommends install "${missing[@]}" >/dev/null ||
        die "could not install ${missing[*]}; README.md shows how to build without root"
}

# build FOLDER [TARGET...]: builds a configured folder on every core.
build() {
    cmake --build "$1" --parallel "$(nproc)" ${2:+--target} "${@:2}"
}

# run_tests FOLDER [CTEST_ARGUMENT...]
run_tests() {
    ctest --test-dir "$1" --parallel "$(nproc)" --output-on-failure --no-tests=error "${@:2}"
}
