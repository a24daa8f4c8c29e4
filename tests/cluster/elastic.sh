#!/usr/bin/env bash
# Strikes the ranks of runs with --elastic, and checks that each ends with the bits of a run that was
# left alone. Needs Open MPI 5; see use_ulfm in common.sh.
# Usage: tests/cluster/elastic.sh [CASE...], with RUNS and SEED for the case "random"
set -euo pipefail
# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"
use_ulfm
strike=$(realpath "${STRIKE_LIBRARY:-$project/build/tests/libstrike.so}")
steps=32
train=("$RONDO" train "${recipe[@]}" --micro-batch 2 --steps "$steps" --progress none)
mpirun=(timeout --kill-after 5 "${PATIENCE:-240}" mpirun --with-ft ulfm --oversubscribe --bind-to none --mca btl 'sm,self')

# start NAME PLAN...: one rank for each plan, which is "-", a STRIKE of strike.c, or NAME=VALUE.
start() {
    local plan ranks=()
    for plan in "${@:2}"; do
        [[ $plan == *=* ]] || plan=STRIKE=$plan
        ranks+=(: -np 1 env "LD_PRELOAD=$strike" "STRIKE_AFTER=${after:-$1/checkpoints}" "$plan"
            "${train[@]}" "${flags[@]}" --elastic --out "$1")
    done
    "${mpirun[@]}" "${ranks[@]:1}" </dev/null >"$1.log" 2>&1
}

run() {
    start "$@" || fail "$1 ended with status $?"
}

# check NAME LOST: after so many ranks were lost.
check() {
    local status seconds
    status=$(<"$1/status.json")
    [[ $status == "{\"state\":\"done\",\"step\":$steps,"*"\"lost_ranks\":$2,\"loss_seconds\":"* ]] ||
        fail "$1 has the status $status"
    grep -q 'Lost ranks' "$1/report.html" || fail "the report of $1 has no lost ranks"
    [[ -s $1/checkpoints/step-000000$steps.h5 ]] || fail "$1 has no last checkpoint"
    check_same_bits "$1" "$unbroken"
    seconds=$(grep -oE '"recovery_seconds":[0-9.]+' <<<"$status" | cut -d: -f2 | sort -g | tail -n 1)
    echo "$1: lost $2 ranks, with the bits of an unbroken run; the longest recovery took $seconds s"
    rm "$1.log"
}

# use_flags NAME FLAG...
use_flags() {
    unbroken=unbroken-$1 flags=("${@:2}")
    [[ ! -d $unbroken ]] || return 0
    "${train[@]}" "${flags[@]}" --out "$unbroken" >unbroken.log 2>&1 || fail "the unbroken run failed"
    rm unbroken.log
}

# The simulated NCCL sends no message through MPI.
in_step() {
    if [[ ${DEVICE:-cpu} == cpu ]]; then echo "step $((14 * $1))"; else echo "RONDO_SIM_NCCL_DIES_AT=$1"; fi
}

# In a step, two at once; in an evaluation; rank 0 as it saves; and one while the others recover.
case_six_of_eight() {
    use_flags plain
    run six 'checkpoint 4' 'evaluation 6' "$(in_step 9)" - "$(in_step 9)" 'recovery 2' - 'evaluation 9'
    grep -q 'lost rank 0 on' six.log || fail "rank 0 was not named"
    check six 6
}

# Training has gone on when rank 0 dies before it has written the best weights, as its heir does.
case_heirs() {
    use_flags plain
    after=heirs/status.json run heirs 'best 1' 'best 1' 'file 12' -
    check heirs 3
}

# Now and then a rank comes to its place only after the run has ended.
case_random() {
    local plans i round
    use_flags plain
    for ((round = 1; round <= ${RUNS:-20}; round++)); do
        plans=()
        for ((i = 0; i < 8; i++)); do
            plans+=("any $((1 + RANDOM % (round % 2 ? 200 : 40)))")
            ((RANDOM % 2)) || plans[i]+=' late'
        done
        plans[RANDOM % 4]=- plans[4 + RANDOM % 4]=-
        run "random-$round" "${plans[@]}"
        check "random-$round" "$(grep -c '^struck in' "random-$round.log")"
    done
}

# Rank 0 stalls, and then another while a third dies.
case_stalls() {
    use_flags plain
    flags=(--timeout 3)
    run stalls 'evaluation 2 stop' - 'evaluation 7 stop' 'evaluation 7' -
    check stalls 3
}

# A stalled rank that no other can kill wakes when they have gone on, and must do them no harm.
case_waking() {
    use_flags plain
    flags=(--timeout 3)
    run waking - 'evaluation 2 stop wake apart' 'evaluation 7 stop' -
    grep -q 'rank 1 on .* gone on without this one' waking.log || fail "the woken rank did not leave"
    check waking 2
}

# MPI cannot leave such a rank out once it knows of a dead one, so that takes a restart. The next job
# loses rank 0, from which the supervisor hears.
case_restart() {
    use_flags plain
    local mpirun=("$RONDO" launch -- "${mpirun[@]}")
    flags=(--timeout 2)
    run both 'evaluation 6' 'evaluation 3 stop once apart' 'evaluation 3 once'
    grep -q '"restarts":1,' both/status.json || fail "there was not one restart"
    check both 1
}

case_recipes() {
    use_flags synced --sync-bn --optimizer adamw --augment crop,mixup
    run synced - "$(in_step 60)" 'evaluation 4' -
    check synced 2
    use_flags balanced --balance --patience 100 --class-weights balanced
    run balanced 'evaluation 2' - "$(in_step 8)"
    check balanced 2
}

# After a loss, these still end the run, with their own statuses.
case_failures() {
    local status=0
    flags=(--lr 1e6 --warmup-steps "$steps" --schedule constant)
    after=diverged/status.json start diverged 'agreement 4' - - || status=$?
    ((status == 1)) || fail "divergence gave the status $status"
    grep -q 'lost rank 0' diverged.log || fail "no rank was lost"
    [[ $(grep -c 'error: .* is not finite' diverged.log) == 1 ]] || fail "the cause was not told once"
    grep -q '"state":"failed"' diverged/status.json || fail "status.json does not say so"
    status=0
    after=. start early 'broadcast 12' - - || status=$?
    ((status == 1)) || fail "a loss before the run gave the status $status"
    grep -q 'rondo: error: ' early.log || fail "that job ended without a word"
    status=0
    timeout 60 mpirun --oversubscribe -np 2 "${train[@]}" --elastic --out off >off.log 2>&1 || status=$?
    ((status == 2)) || fail "a job without fault tolerance gave the status $status"
    grep -q "give mpirun '--with-ft ulfm', or have 'rondo launch'" off.log || fail "no advice"
    echo "failures: divergence, an early loss and a job without fault tolerance end with their statuses"
}

# NCCL fails with no rank lost. Then one rank's GPU cannot abort its all-reduce, so it leaves.
case_gpu_faults() {
    [[ ${DEVICE:-cpu} == cuda ]] || return 0
    use_flags plain
    run faults - RONDO_SIM_NCCL_FAILS_AT=9 RONDO_SIM_NCCL_ABORT_HANGS=1
    grep -q 'rank 2 on .* stuck behind' faults.log || fail "the stuck rank did not say why it left"
    check faults 1
}

enter_scratch
rm -r val
pack val 24
echo "seed ${SEED:=$RANDOM}"
RANDOM=$SEED
(($#)) || set -- six_of_eight heirs random stalls waking restart recipes failures gpu_faults
for name; do "case_$name"; done
