#!/usr/bin/env bash
# Cuts one of two hosts off for good, and checks that a run with --elastic goes on in the same
# processes, to the bits of an unbroken run. The hosts are network namespaces, so it needs root.
# With "crash", that host has rank 0, and its ranks die behind the cut.
# Usage: tests/cluster/elastic-hosts.sh [crash]
set -euo pipefail
# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"
use_ulfm
enter_namespaces "$@"
train=("$RONDO" train "${recipe[@]}" --micro-batch 2 --steps 1000000 --warmup-steps 10)

# Not its daemon, whose death mpirun would see here, where that is its own child.
crash_beta() {
    local pid
    for pid in $(ip netns pids beta); do
        [[ $(<"/proc/$pid/comm") != rondo* ]] || kill -KILL "$pid"
    done
}

hosts=10.0.0.1:4,10.0.0.2:4 first_lost=4
[[ ${1:-} != crash ]] || hosts=10.0.0.2:4,10.0.0.1:4 first_lost=0

enter_scratch
wire_hosts ''
"$RONDO" launch -- mpirun --with-ft ulfm --host "$hosts" --mca btl 'tcp,sm,self' \
    --bind-to none "${train[@]}" --elastic --out run --timeout 6 </dev/null >run.log 2>&1 &
job=$!
await 60 compgen -G 'run/checkpoints/step-*' >/dev/null
grep -q beta run.log || fail "no rank is on beta"
ip -n beta link set to-alpha down
[[ ${1:-} != crash ]] || crash_beta
await 45 grep -q '"lost_ranks":4' run/status.json
grep "lost rank $first_lost on beta" run.log || fail "beta's ranks were not named"
sleep 2
kill -TERM "$job"
status=0
wait "$job" || status=$?
((status == 75)) || fail "a signal ended it with status $status"
cat run/status.json
if grep -q '"restarts"' run/status.json; then fail "the job was restarted"; fi

[[ $(<run/status.json) =~ \"stopped\",\"step\":([0-9]+) ]] || fail "the run was not stopped"
"${train[@]}" --out alone --stop-after "${BASH_REMATCH[1]}" >alone.log 2>&1 ||
    fail "the lone run failed"
check_same_bits run alone
echo "went on without beta, to the bits of one unbroken process"
