#!/usr/bin/env bash
# From a fresh Debian or Ubuntu machine to a trained network: installs what is missing, builds
# rondo, packs Fashion-MNIST, and trains resnet8 on it for 2 epochs with 2 MPI ranks.
# Any arguments go to 'rondo train', as in: examples/quickstart.sh --model resnet20 --epochs 10
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
source scripts/common.sh

images=${FASHION_MNIST:-/usr/share/datasets/fashion-mnist}
shards=build/fashion-mnist

# pack NAME PREFIX: packs a pair of IDX files into shards, unless an earlier run has.
pack() {
    [[ -d $shards/$1 ]] && return
    local draft=$shards/$1.part
    rm -rf "$draft"
    say "Packing Fashion-MNIST into $shards/$1"
    build/rondo pack "$images/$2-images-idx3-ubyte.gz" "$images/$2-labels-idx1-ubyte.gz" \
        --out "$draft" >/dev/null
    mv "$draft" "$shards/$1"
}

if [[ -d $images ]]; then install_packages; else install_packages dataset-fashion-mnist; fi
[[ -d $images ]] || die "$images is missing; set FASHION_MNIST to a folder with the 4 IDX files"

say "Building"
cmake -S . -B build --log-level=WARNING >/dev/null
targets=(rondo_cli)
device=cpu
gpu_advice=
if [[ $(nvidia-smi -L 2>/dev/null) == GPU* ]]; then
    lacking=$(sed -n 's/^RONDO_CUDA_MISSING:[A-Z]*=//p' build/CMakeCache.txt)
    if [[ $lacking ]]; then
        gpu_advice="There is a GPU, but the build lacks $lacking. Add it, and run this again."
        say "$gpu_advice Training will use the CPU."
    else
        targets+=(rondo_cuda)
        device=auto
    fi
fi
build build "${targets[@]}"

pack train train
pack val t10k

out=runs/quickstart
for ((n = 2; ; n++)); do
    [[ -e $out ]] || break
    out=runs/quickstart-$n
done

# Unbound, the two ranks share out all the cores; mpirun would give them one each.
launch=(mpirun -np 2 --bind-to none --oversubscribe)
((EUID == 0)) && launch+=(--allow-run-as-root)
(($(nproc) < 2)) && launch+=(--mca mpi_yield_when_idle 1)

# Ranks cannot see the terminal through mpirun, so tell them about it.
progress=lines
if [[ -t 2 && ${TERM:-dumb} != dumb ]]; then
    progress=bar
    read -r _ COLUMNS < <(stty size <&2) && export COLUMNS
fi

length=(--epochs 2)
[[ " $*" == *" --steps"* ]] && length=()

train=(build/rondo train --data "$shards/train" --val "$shards/val" --model resnet8 "${length[@]}"
    --device "$device" --out "$out" --progress "$progress" "$@")
say "${launch[*]} ${train[*]}"
"${launch[@]}" "${train[@]}"

if [[ $gpu_advice ]]; then
    say "That run used the CPU. $gpu_advice"
fi
say "Next, try: build/rondo eval --weights $out/model.safetensors --data $shards/val"
