#!/usr/bin/env bash
# Kills and stalls the ranks of one run under 'rondo launch', helps it in no way, and checks that it
# ends with the bits of a run that was left alone.
# Usage: tests/cluster/launch-soak.sh [FAULTS [SEED [ONE_STALL_IN]]]
set -euo pipefail
# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"
faults=${1:-1000} seed=${2:-$RANDOM} one_stall_in=${3:-20}
ranks=2
train=("$RONDO" train "${recipe[@]}" --steps 1000000 --warmup-steps 10 --checkpoint-every 3)
export OMPI_MCA_odls_base_sigkill_timeout=0 OMPI_MCA_pml=ob1 OMPI_MCA_btl=^openib,ofi,uct,tcp
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe

count_in_log() {
    grep -c "$1" soaked.log || true
}

# Every job that gets so far writes a new file for each rank.
has_new_ranks() {
    kill -0 "$job" 2>/dev/null || fail "rondo launch gave up"
    [[ -s pid.0 && -s pid.1 ]]
}

has_trained_since() {
    (($(count_in_log '%  loss') > $1)) || process_has_ended "$2"
}

# strike SIGNAL: a random rank, while it starts or else at a random moment of training.
strike() {
    local victim nap trained
    await 60 has_new_ranks
    victim=$(<"pid.$((RANDOM % ranks))") trained=$(count_in_log '%  loss')
    rm pid.*
    ((RANDOM % 5 == 0)) || await 60 has_trained_since "$trained" "$victim"
    printf -v nap '0.%03d' $((RANDOM % 60))
    sleep "$nap"
    kill "-$1" "$victim" 2>/dev/null || true
}

enter_scratch
echo "$faults faults, seed $seed"
RANDOM=$seed
# shellcheck disable=SC2016 # for each rank to expand
"$RONDO" launch --max-restarts 1000000 --max-idle-restarts 100 -- mpirun -np $ranks --bind-to none \
    sh -c 'echo $$ >pid.${OMPI_COMM_WORLD_RANK:-$PMI_RANK}; exec "$@"' - \
    "${train[@]}" --out soaked --timeout 2 --progress lines </dev/null >soaked.log 2>&1 &
job=$!
for ((round = 1; round <= faults; round++)); do
    if ((round % one_stall_in == 0)); then strike STOP; else strike KILL; fi
done
await 60 has_new_ranks
await 60 has_trained_since "$(count_in_log '%  loss')" "$job"
kill -TERM "$job"
status=0
wait "$job" || status=$?
((status == 75)) || fail "a signal ended it with status $status"
if grep -E 'damaged|starts over|in use' soaked.log; then fail "a fault did harm"; fi

[[ $(<soaked/status.json) =~ ^\{\"state\":\"stopped\",\"step\":([0-9]+).*\"restarts\":([0-9]+),\"restart_seconds ]] ||
    fail "status.json has no stop and no restarts"
last_step=${BASH_REMATCH[1]} restarts=${BASH_REMATCH[2]}
((restarts >= faults && restarts == $(count_in_log '^restart '))) || fail "$restarts restarts are recorded"
grep -q 'Restarts' soaked/report.html || fail "the report has no restarts"
"${train[@]}" --out unbroken --stop-after "$last_step" >unbroken.log 2>&1 ||
    fail "the unbroken run failed"
check_same_bits soaked unbroken
echo "$restarts restarts, of which $(count_in_log 'so it is ended') after mpirun hung;" \
    "$last_step steps have the bits of an unbroken run"
