# shellcheck shell=bash
# What the scripts in this folder share. RONDO names the program; the default is build/rondo.

project=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
RONDO=$(realpath "${RONDO:-$project/build/rondo}")
export RONDO PATH=$PATH:/usr/sbin:/sbin
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_mpi_yield_when_idle=1

# Small, so that a step takes milliseconds, and with every kind of state that a resume must restore.
# shellcheck disable=SC2034 # for the scripts that source this
recipe=(--data train --val val --model resnet8 --device "${DEVICE:-cpu}" --threads 1 --reproducible
    --batch-size 16 --micro-batch 4 --augment 'crop,flip' --lr 0.01 --ema 0.9 --log-every 1)

skip() {
    echo "skipped: $*"
    [[ -z ${NEVER_SKIP:-} ]] || exit 1
    exit 77
}

fail() {
    echo "FAILED: $*" >&2
    tail -n 20 ./*.log >&2
    exit 1
}

# need PACKAGE PROGRAM...
need() {
    local program
    for program in "${@:2}"; do
        command -v "$program" >/dev/null || skip "$program is missing; Debian's package is $1"
    done
}

# Skips the script unless mpirun has fault tolerance. ULFM_PREFIX may name where Open MPI 5 is
# installed, on which a build for Open MPI 4 runs too.
use_ulfm() {
    if [[ ${ULFM_PREFIX:-} ]]; then
        export PATH=$ULFM_PREFIX/bin:$PATH LD_LIBRARY_PATH=$ULFM_PREFIX/lib
    fi
    [[ $(mpirun --version) =~ Open\ MPI\)\ ([5-9]|[1-9][0-9]) ]] ||
        skip "--elastic needs Open MPI 5; name its prefix in ULFM_PREFIX"
}

# Starts the calling script again with its own network, host name, /run and processes. Nothing
# outside can reach what it starts, and all of that ends with it.
enter_namespaces() {
    if [[ ${IN_NAMESPACES:-} ]]; then
        mount -t tmpfs tmpfs /run
        ip link set lo up
        return
    fi
    ((EUID == 0)) || skip "only root can make network namespaces"
    need iproute2 ip
    local unshare=(unshare --net --uts --ipc --mount --pid --mount-proc --kill-child)
    "${unshare[@]}" true || skip "this system does not allow new namespaces"
    IN_NAMESPACES=1 exec "${unshare[@]}" "$0" "$@"
}

# wire_hosts CORE: within those namespaces, makes this host alpha and adds beta, whose programs
# keep to CORE unless that is empty. mpirun then reaches both with these arguments.
# shellcheck disable=SC2034 # for the scripts that source this
both_hosts=(--host '10.0.0.1,10.0.0.2' --mca pml ob1 --mca btl 'tcp,self' --bind-to none)
wire_hosts() {
    hostname alpha
    ip netns add beta
    ip link add to-beta type veth peer name to-alpha netns beta
    ip address add 10.0.0.1/24 dev to-beta
    ip -n beta address add 10.0.0.2/24 dev to-alpha
    ip link set to-beta up
    ip -n beta link set to-alpha up
    ip -n beta link set lo up
    cat >agent <<END
#!/bin/sh
# Stands in for ssh.
shift
exec ${1:+taskset -c $1} ip netns exec beta unshare --uts sh -c "hostname beta; \$*"
END
    chmod +x agent
    export OMPI_MCA_plm_rsh_agent=$PWD/agent PRTE_MCA_plm_ssh_agent=$PWD/agent
}

# pack NAME COUNT: 8x8 images in 4 classes, the same every time. COUNT is below 256.
pack() {
    local i count pixels='' labels=''
    printf -v count '\\0\\0\\0\\x%02x' "$2"
    for ((i = 0; i < $2 * 64; i++)); do pixels+=$(((i * i + i / 64 % 4 * i) % 251 % 10)); done
    for ((i = 0; i < $2; i++)); do labels+="\\x0$((i % 4))"; done
    printf '%b' "\\0\\0\\x08\\x03$count\\0\\0\\0\\x08\\0\\0\\0\\x08" "$pixels" >images.idx
    printf '%b' "\\0\\0\\x08\\x01$count$labels" >labels.idx
    "$RONDO" pack images.idx labels.idx --out "$1" >pack.log 2>&1 || fail "cannot pack $1"
}

# Moves to a folder with the data sets train and val. At exit it goes, as do background jobs.
enter_scratch() {
    scratch=$(mktemp -d)
    trap 'jobs -p | xargs -r kill 2>/dev/null || true; rm -rf "$scratch"' EXIT
    cd "$scratch" || exit
    pack train 64
    pack val 128
}

# await SECONDS COMMAND...: until the command succeeds.
await() {
    local deadline=$((SECONDS + $1))
    until "${@:2}"; do
        ((SECONDS < deadline)) || fail "waited $1 s for: ${*:2}"
        sleep 0.02
    done
}

# process_has_ended PID: one that nobody has waited for yet has ended too.
process_has_ended() {
    ! grep -qs '^State:\s*[^Z[:space:]]' "/proc/$1/status"
}

# The records of a run, without what depends on the clock.
records() {
    sed 's/,"images_per_second".*//' "$1/metrics.jsonl"
}

# check_same_bits RUN RUN
check_same_bits() {
    local file
    for file in model.safetensors model-ema.safetensors best.safetensors; do
        cmp "$1/$file" "$2/$file" || fail "$1 and $2 have different weights"
    done
    diff <(records "$1") <(records "$2") || fail "$1 and $2 have different records"
}
