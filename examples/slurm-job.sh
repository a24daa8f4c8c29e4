#!/usr/bin/env bash
# A run of any length under Slurm: shortly before each time limit it saves a checkpoint, requeues
# itself, and then resumes. Change the resources below, or override them on sbatch's command line.
#
#   sbatch examples/slurm-job.sh runs/a --data shards/train --val shards/val --model resnet50
#
# RONDO is the program, if it is not on PATH. SLURM_MPI_TYPE is srun's plug-in: pmix for Open MPI,
# and usually pmi2 for MPICH and its relatives. LAUNCHER=mpirun serves a Slurm that has neither.
#
#SBATCH --job-name=rondo
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=4
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -u
run=${1:?usage: sbatch slurm-job.sh RUN_FOLDER TRAIN_OPTION...}
shift

cores=${SLURM_CPUS_PER_TASK:-1}
if [[ ${LAUNCHER:-srun} == mpirun ]]; then
    launch=(mpirun --bind-to none)
else
    # Before Slurm 23.11, srun does not inherit --cpus-per-task.
    launch=(srun --mpi="${SLURM_MPI_TYPE:-pmix}" --kill-on-bad-exit --cpus-per-task="$cores")
fi
export CUDA_DEVICE_ORDER=PCI_BUS_ID

# A shell runs traps only between commands, so the launcher goes into the background. Both srun and
# mpirun pass SIGUSR1 on to the ranks.
"${launch[@]}" "${RONDO:-rondo}" train --threads "$cores" "$@" --out "$run" --resume &
launcher=$!
warned=
trap 'warned=1; kill -USR1 "$launcher"' USR1
wait "$launcher"
code=$?
while kill -0 "$launcher" 2>/dev/null; do # the trap has cut the wait short
    wait "$launcher"
    code=$?
done

# status.json says how the run ended, where a launcher's own status may not. A job that was refused
# leaves the one before's, so that alone is no reason to try again.
if [[ $warned || $code == 75 ]] && grep -qE '"reason":"(SIGUSR1|--max-time)"' "$run/status.json"; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$code"
