#!/usr/bin/env bash
# Trains over TCP across two hosts that are made of network namespaces, cuts the link between them,
# checks that every rank ends within --timeout, and resumes. Needs root.
set -euo pipefail
# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"
enter_namespaces "$@"
timeout=8
train=("$RONDO" train "${recipe[@]}" --steps 1000000 --warmup-steps 10 --resume)

# on_both COMMAND...: leaves each rank's process id in pid.RANK.
on_both() {
    # shellcheck disable=SC2016 # for each rank to expand
    mpirun "${both_hosts[@]}" \
        sh -c 'echo $$ >pid.$OMPI_COMM_WORLD_RANK; exec "$@"' - "$@" </dev/null >run.log 2>&1
}

milliseconds() {
    echo $((${EPOCHREALTIME/[.,]/} / 1000))
}

enter_scratch
wire_hosts ''
on_both "$RONDO" doctor --device "${DEVICE:-cpu}" --json || fail "rondo doctor found a fault"
grep -oE '"route":"TCP[^}]*"bus_gb_per_second":[0-9.e-]+' run.log || fail "TCP was not reported"

on_both "${train[@]}" --out run --timeout $timeout &
job=$!
await 60 compgen -G 'run/checkpoints/step-*' >/dev/null
grep -q beta run.log || fail "no rank is on beta"

ip link set to-beta down
cut=$(milliseconds)
for rank in 0 1; do
    await 60 process_has_ended "$(<pid.$rank)"
    took=$(($(milliseconds) - cut))
    echo "rank $rank had ended $took ms after the cut, with --timeout $timeout"
    ((took <= timeout * 1000)) || fail "rank $rank was late"
done
grep -E 'step [0-9]+: .*rank 1 on beta' run.log || fail "the lost rank was not named"
grep -q '"state":"failed"' run/status.json || fail "status.json does not say that the run failed"

# mpirun itself waits for its daemon on beta until TCP gives up, or the link is back.
ip link set to-beta up
if wait "$job"; then fail "mpirun reported success"; fi

last_step=$(($(grep -c '"event":"step"' run/metrics.jsonl) + 10))
on_both "${train[@]}" --out run --stop-after "$last_step" || fail "the resume failed"
"${train[@]}" --out alone --stop-after "$last_step" >alone.log 2>&1 || fail "the lone run failed"
check_same_bits run alone
echo "resumed on both hosts, to the bits of one unbroken process after $last_step steps"
