#!/usr/bin/env bash
# Starts a one-node Slurm of its own, and has examples/slurm-job.sh signalled, requeued and finished
# there, under srun and under mpirun. Then has rondo launch restart srun, and runs rondo scale
# through srun and sbatch.
# Needs root, and Debian's slurm-wlm, munge and libpmix-dev.
set -euo pipefail
# shellcheck source=tests/cluster/common.sh
source "$(dirname "$0")/common.sh"
need slurm-wlm slurmctld slurmd sbatch
need munge munged mungekey
compgen -G '/usr/lib/*/libpmix.so' >/dev/null ||
    skip "srun --mpi=pmix needs libpmix.so; Debian's package is libpmix-dev"
enter_namespaces "$@"
steps=200

configure() {
    # Slurm resolves no name on a host that has only a loopback address.
    hostname node
    ip link add near type veth peer name far
    ip address add 10.0.0.1/24 dev near
    ip link set near up
    ip link set far up
    printf '127.0.0.1 localhost\n10.0.0.1 node\n' >hosts
    mount --bind hosts /etc/hosts

    mkdir state spool
    echo CgroupPlugin=cgroup/v1 >cgroup.conf # the one that starts without cgroups of its own
    export SLURM_CONF=$PWD/slurm.conf
    cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=node
SlurmUser=root
AuthInfo=socket=/run/munge.socket,cred_expire=5
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=node CPUs=4
PartitionName=all Nodes=node Default=YES
END
}

node_is_idle() {
    [[ $(sinfo --noheader --format %T 2>/dev/null) == idle ]]
}

start_slurm() {
    mungekey --create --keyfile /run/munge.key
    munged --force --key-file /run/munge.key --socket /run/munge.socket --pid-file /run/munge.pid \
        --seed-file /run/munge.seed --log-file /run/munge.log 2>munge.log
    slurmctld -D >slurmctld.log 2>&1 &
    slurmd -D >slurmd.log 2>&1 &
    await 60 node_is_idle
}

has_ended() {
    sleep 0.5
    [[ -z $(squeue --noheader --jobs "$1") ]]
}

# survive LAUNCHER
survive() {
    local job
    job=$(LAUNCHER=$1 sbatch --parsable --nodes 1 --ntasks-per-node 2 --cpus-per-task 1 \
        --output "$1.log" job.sh "$1" "${recipe[@]}" --steps $steps)
    await 60 test -s "$1/metrics.jsonl"
    scancel --batch --signal USR1 "$job" # what --signal=B:USR1 sends before the time limit
    await 180 has_ended "$job"

    local summary
    summary=$(scontrol show job --oneliner "$job")
    [[ $summary == *JobState=COMPLETED*Restarts=1* ]] || fail "not requeued once: $summary"
    grep 'stopped by SIGUSR1' "$1.log" || fail "the run was not stopped"
    grep 'resuming after step' "$1.log" || fail "the run was not resumed"
    grep -q compute_seconds "$1/metrics.jsonl" || fail "the ranks did not find each other"
    grep -q '"state":"done"' "$1/status.json" || fail "the run is not done"
    check_same_bits "$1" unbroken
    echo "under $1, job $job was signalled, requeued and finished, with the bits of an unbroken run"
}

# restart NAME [salloc ARGUMENT...]: 'rondo launch' over srun, with a rank killed and then one stalled.
restart() {
    local job signal
    rm -f pid.*
    # shellcheck disable=SC2016 # for each rank to expand
    "${@:2}" "$RONDO" launch -- srun --mpi=pmix -n 2 sh -c 'echo $$ >pid.$SLURM_PROCID; exec "$@"' - \
        "$RONDO" train "${recipe[@]}" --steps $steps --timeout 4 --out "$1" </dev/null >"$1.log" 2>&1 &
    job=$!
    for signal in KILL STOP; do
        await 60 has_ranks_in_training "$1"
        kill "-$signal" "$(<pid.1)"
        rm pid.*
    done
    wait "$job" || fail "rondo launch ended with status $?"
    grep -q '"state":"done".*"restarts":2,' "$1/status.json" || fail "not done after 2 restarts"
    check_same_bits "$1" unbroken
    echo "$1: restarted srun after a kill and a stall, with the bits of an unbroken run"
}

has_ranks_in_training() {
    [[ -s pid.1 && $1/metrics.jsonl -nt pid.1 ]]
}

# check_sweep FOLDER
check_sweep() {
    [[ $(grep -cE '^(weak|strong),[12],1,.*,done,' "$1/scaling.csv") == 4 ]] ||
        fail "not all points are done: $(cat "$1/scaling.csv")"
    echo "the sweep through $1 measured its 4 points"
}

sweep() {
    local script job scale=("$RONDO" scale --ranks '1,2' --ranks-per-node 2 --repeats 1 --steps 3
        --data train --model resnet8 --device "${DEVICE:-cpu}" --batch-size 8)
    "${scale[@]}" --launcher srun --out srun-jobs >srun-jobs.log 2>&1 || fail "the sweep failed"
    check_sweep srun-jobs

    "${scale[@]}" --slurm-scripts --out "sbatch's jobs" >scripts.log 2>&1 || fail "no scripts"
    for script in "sbatch's jobs"/slurm/*.sh; do
        job=$(sbatch --parsable --output sbatch.log "$script")
        await 120 has_ended "$job"
    done
    "${scale[@]}" --slurm-scripts --out "sbatch's jobs" >scripts.log 2>&1 || fail "no results"
    check_sweep "sbatch's jobs"
}

enter_scratch
configure
start_slurm
grep -v '^#SBATCH --gpus' "$project/examples/slurm-job.sh" >job.sh
"$RONDO" train "${recipe[@]}" --steps $steps --out unbroken >unbroken.log 2>&1 ||
    fail "the unbroken run failed"
survive srun
survive mpirun
restart own-jobs
restart allocated salloc --ntasks 2
sweep
