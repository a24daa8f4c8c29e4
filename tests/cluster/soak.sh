#!/usr/bin/env bash
# Kills a rank of one run again and again, resumes on another number of ranks each time, and checks
# that it ends with the bits of a run that was left alone.
# Usage: tests/cluster/soak.sh [KILLS [SEED]]
#
# Four kills in five strike a random rank at a random moment. Few of those would land inside the
# writing of a checkpoint, so the fifth waits for one, and strikes the rank that writes.
set -euo pipefail
# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"
kills=${1:-100} seed=${2:-$RANDOM}
steps_an_epoch=4
train=("$RONDO" train "${recipe[@]}" --steps 1000000 --warmup-steps 10 --checkpoint-every 3 --resume)
export OMPI_MCA_odls_base_sigkill_timeout=0 OMPI_MCA_pml=ob1 OMPI_MCA_btl=^openib,ofi,uct,tcp
# Not as options, which MPICH's mpirun would refuse.
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe

# start RANKS: leaves each rank's process id in pid.RANK.
start() {
    rm -f pid.* soaked.log
    # shellcheck disable=SC2016 # for each rank to expand
    mpirun -np "$1" --bind-to none \
        sh -c 'echo $$ >pid.${OMPI_COMM_WORLD_RANK:-$PMI_RANK}; exec "$@"' - \
        "${train[@]}" --out soaked --progress lines </dev/null >soaked.log 2>&1 &
    job=$!
}

is_training() {
    kill -0 "$job" 2>/dev/null || fail "the job ended by itself"
    grep -qs '%  loss' soaked.log
}

logged_steps() {
    grep -c '"event":"step"' soaked/metrics.jsonl
}

has_reached() {
    is_training && (($(logged_steps) >= $1))
}

# Counted in steps, so that the run gets on between kills however slow the machine is.
train_a_while() {
    local steps=$((RANDOM % 8))
    await 60 is_training
    await 60 has_reached $(($(logged_steps) + steps))
}

is_writing_checkpoint() {
    compgen -G "soaked/checkpoints/.step-*.$1.part" >/dev/null
}

# nap MILLISECONDS: for a random time up to that.
nap() {
    local seconds
    printf -v seconds '0.%03d' $((RANDOM % $1))
    sleep "$seconds"
}

kill_at_random() {
    local victim=$((RANDOM % $1))
    await 60 test -s "pid.$victim" -a -s pid.0
    if ((RANDOM % 5 == 0)); then
        nap 300
    else
        train_a_while
        nap 40
    fi
    kill -KILL "$(<"pid.$victim")"
}

# Freezing the writer first makes sure that it has not finished in the meantime.
kill_inside_write() {
    train_a_while
    local writer deadline=$((SECONDS + 60))
    writer=$(<pid.0)
    while ((SECONDS < deadline)); do
        is_writing_checkpoint "$writer" || continue
        kill -STOP "$writer"
        sleep 0.02
        if is_writing_checkpoint "$writer"; then
            kill -KILL "$writer"
            return
        fi
        kill -CONT "$writer"
    done
    fail "saw no checkpoint being written"
}

# Open MPI 4.1's mpirun can deadlock on its way out if a rank was killed while connecting to it.
# That is no fault of rondo's, as long as no rank is left.
end_stuck_launcher() {
    local file deadline=$((SECONDS + 20))
    until process_has_ended "$job"; do
        if ((SECONDS >= deadline)); then
            for file in pid.*; do
                process_has_ended "$(<"$file")" || fail "rank ${file#pid.} outlived the kill"
            done
            echo "mpirun hung after its ranks had ended"
            kill -KILL "$job"
            return
        fi
        sleep 0.02
    done
}

# From what the job left behind.
phase_at_death() {
    local last
    if is_writing_checkpoint "$(<pid.0)"; then
        echo 'writing a checkpoint'
    elif compgen -G "soaked/.*.$(<pid.0).part" >/dev/null; then
        echo 'writing another file'
    elif ! grep -q '%  loss' soaked.log; then
        echo 'start-up'
    elif last=$(tail -n 1 soaked/metrics.jsonl) && [[ $last =~ \"step\",\"step\":([0-9]+) ]] &&
        ((BASH_REMATCH[1] % steps_an_epoch == 0)); then
        echo 'evaluation'
    else
        echo 'a step'
    fi
}

enter_scratch
echo "$kills kills, seed $seed"
RANDOM=$seed
for ((round = 1; round <= kills; round++)); do
    ranks=$((1 + RANDOM % 4))
    start "$ranks"
    if ((round % 5 == 2)); then kill_inside_write; else kill_at_random "$ranks"; fi
    end_stuck_launcher
    if wait "$job"; then fail "the job survived kill $round"; fi
    if grep -E 'damaged|starts over|in use' soaked.log; then fail "a kill did harm"; fi
    phase_at_death >>phases
done
sort phases | uniq -c
inside=$(grep -c checkpoint phases) || true
((inside * 10 >= kills)) || fail "only $inside kills landed inside the writing of a checkpoint"

last_step=$(($(logged_steps) + 10))
mpirun -np 2 --bind-to none "${train[@]}" --out soaked --stop-after "$last_step" \
    </dev/null >soaked.log 2>&1 || fail "the last resume failed"
grep -q 'resuming after step' soaked.log || fail "the run never got as far as a checkpoint"
"${train[@]}" --out unbroken --stop-after "$last_step" >unbroken.log 2>&1 ||
    fail "the unbroken run failed"
check_same_bits soaked unbroken
[[ -z $(find soaked -name '.?*') ]] || fail "hidden files are left: $(find soaked -name '.?*')"
echo "after $last_step steps, the weights and the records have the bits of an unbroken run"
