#!/usr/bin/env bash
# Cuts one of two hosts off for good, and checks that 'rondo launch' goes on without it, to the bits
# of an unbroken run. The hosts are network namespaces, so it needs root.
set -euo pipefail
# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"
enter_namespaces "$@"
train=("$RONDO" train "${recipe[@]}" --steps 1000000 --warmup-steps 10)

enter_scratch
wire_hosts ''
"$RONDO" launch -- mpirun "${both_hosts[@]}" "${train[@]}" --out run --timeout 4 \
    </dev/null >run.log 2>&1 &
job=$!
await 60 compgen -G 'run/checkpoints/step-*' >/dev/null
grep -q beta run.log || fail "no rank is on beta"
ip -n beta link set to-alpha down
await 45 grep -q '"restarts":1' run/status.json
grep -q '10.0.0.2, so it is left out' run.log || fail "beta was not left out"
kill -TERM "$job"
if wait "$job"; then fail "a stopped run reported success"; fi
cat run/status.json

[[ $(<run/status.json) =~ \"stopped\",\"step\":([0-9]+) ]] || fail "the run was not stopped"
"${train[@]}" --out alone --stop-after "${BASH_REMATCH[1]}" >alone.log 2>&1 ||
    fail "the lone run failed"
check_same_bits run alone
echo "went on without beta, to the bits of one unbroken process"
