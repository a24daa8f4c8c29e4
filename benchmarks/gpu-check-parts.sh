# shellcheck shell=bash
# The parts of benchmarks/gpu-check, which sets the variables and runs each in a process of its own.
# shellcheck disable=SC2154

# A program loads the librondo-cuda.so that lies beside it.
if [[ $simulated ]]; then
    programs=$folder/tests rondo=$folder/tests/rondo-sim wrappers=test_gpu_wrappers
else
    programs=$folder rondo=$folder/rondo wrappers=test_gpu_wrappers_real
fi
tests=(test_kernels test_optimizer test_gpu_layers test_gpu_hopper test_gpu_nccl
    test_gpu_training "$wrappers")
two_ranks=(mpirun --bind-to none --oversubscribe --allow-run-as-root -np 2)

# NCCL refuses two ranks on one GPU of one host, so here each rank poses as a host of its own.
# shellcheck disable=SC2016 # each rank's shell expands these
two_hosts=("${two_ranks[@]}"
    env NCCL_NET=Socket NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 NCCL_P2P_DISABLE=1
    NCCL_SHM_DISABLE=1 NCCL_MNNVL_ENABLE=0 NCCL_NVLS_ENABLE=0
    sh -c 'NCCL_HOSTID=rank${OMPI_COMM_WORLD_RANK:?} exec "$@"' sh)

skip() {
    say "$*"
    exit "$skipped"
}

# Starts a command whose failure `finish` reports. Its output comes in one piece, when it ends.
start() {
    local title=$1
    shift
    (
        local output status=0
        output=$("$@" 2>&1) || status=$?
        printf '==> %s: exit status %d\n%s\n' "$title" $status "$output"
        exit $status
    ) &
    say "started $title"
    commands+=($!)
}

finish() {
    local command failed=0
    for command in "${commands[@]}"; do
        wait "$command" || failed=1
    done
    commands=()
    return $failed
}

configure() {
    local log
    log=$(cmake -S "$root" -B "$folder" -DRONDO_TESTS=ON "$@" 2>&1) || die "$log"
    sed -n '/GPU back end/p' <<<"$log"
    lacking=$(sed -n 's/^RONDO_CUDA_MISSING:[A-Z]*=//p' "$folder/CMakeCache.txt")
}

# The first GPU's, in CMake's words. Nothing, for rondo's default, if nvcc may not know that chip.
own_architecture() {
    local chip
    chip=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader | sed -n '1s/\.//p') &&
        [[ $(nvcc --list-gpu-code)$'\n' == *sm_$chip$'\n'* ]] || return 0
    [[ $chip == 90 ]] && chip=90a
    echo "$chip-real"
}

configure_for_gpu() {
    local lacking nccl architecture
    architecture=$(own_architecture 2>/dev/null)
    configure -DRONDO_CUDA=AUTO -DRONDO_SIMULATOR=OFF \
        ${architecture:+"-DRONDO_CUDA_ARCHITECTURES=$architecture"}
    if [[ $lacking == NCCL* ]]; then
        nccl=$("$python" -c 'import nvidia.nccl as n; print(next(iter(n.__path__)))') ||
            die "there is no NCCL on this system, or among the packages of $python"
        configure -DNCCL_ROOT="$nccl"
    fi
    [[ -z $lacking ]] || die "$lacking is missing"
}

# Goes on after an error, so that the other parts have whatever programs can be built.
build_programs() {
    local keep_going=(-k)
    [[ -f $folder/build.ninja ]] && keep_going+=(0)
    build "$folder" "$@" conv_bench make_patterns "${tests[@]}" -- "${keep_going[@]}" 2>&1 |
        sed -uE '/^\[ *[0-9]+(%|\/[0-9]+)\]/d'
}

part_build() {
    local failed=0 copies
    if [[ $simulated ]]; then
        configure -DRONDO_CUDA=SIMULATED -DRONDO_SIMULATOR=ON
        build_programs rondo-sim || failed=1
        copies=("$folder/conv_bench")
    else
        configure_for_gpu
        build_programs rondo_cli rondo_cuda || failed=1
        copies=("${tests[@]/#/$folder/tests/}")
    fi
    cp "${copies[@]}" "$programs"
    return $failed
}

part_wrappers() {
    "$programs/$wrappers"
}

# start_kernel_tests [PREFIX...]
start_kernel_tests() {
    local program device
    for program in test_kernels test_optimizer; do
        for device in cuda-bf16 cuda-fp32; do
            start "$program on $device" env RONDO_TEST_DEVICE=$device "$@" "$programs/$program"
        done
    done
}

# start_hopper_tests CASE [PREFIX...]
start_hopper_tests() {
    [[ $simulated || $(own_architecture) == 90* ]] || return 0
    start "the Hopper kernels on $1 layers" \
        env RONDO_TEST_DEVICE=cuda-bf16 CK_RUN_CASE="$1" "${@:2}" "$programs/test_gpu_hopper"
}

part_layers() {
    start_kernel_tests env
    start_hopper_tests ragged
    [[ $simulated ]] || export RONDO_TEST_LARGE=1
    start_hopper_tests resnet50
    start "the choice of kernels, and a tensor of over 2^31 elements" \
        env RONDO_TEST_DEVICE=cuda-bf16 "$programs/test_gpu_layers"
    finish
}

part_sanitizer() {
    command -v compute-sanitizer >/dev/null || skip "compute-sanitizer is not on PATH"
    local tool failed=0 check=(compute-sanitizer --error-exitcode 1 --print-limit 10 --tool)
    for tool in memcheck synccheck racecheck; do
        say "$tool"
        start "$wrappers" "${check[@]}" $tool "$programs/$wrappers"
        start_kernel_tests "${check[@]}" $tool
        start_hopper_tests ragged "${check[@]}" $tool
        finish || failed=1
    done
    return $failed
}

part_ranks() {
    local ranks=("${two_ranks[@]}") failed=0
    [[ $simulated || $(nvidia-smi -L | grep -c '^GPU') -ge 2 ]] || ranks=("${two_hosts[@]}")
    export RONDO_TEST_MPI=1
    CK_RUN_CASE=follows "${two_ranks[@]}" "$programs/test_gpu_training" || failed=1
    CK_RUN_CASE=sums NCCL_DEBUG=WARN NCCL_ALGO=Ring "${ranks[@]}" "$programs/test_gpu_nccl" ||
        failed=1
    return $failed
}

# Sets `data` and `val`, unless they were given, and `batch`.
provide_data() {
    local samples=20000 side=28
    batch=128
    [[ $simulated ]] && samples=240 side=8 batch=16
    [[ -z $data ]] || return 0
    data=$scratch/train.h5 val=$scratch/val.h5
    "$folder/tests/make_patterns" "$data" $samples $side $side 1
    "$folder/tests/make_patterns" "$val" $((samples / 4)) $side $side 2
}

# train_to_accuracy PRECISION LAUNCHER...
train_to_accuracy() {
    local run=$scratch/$1 top1
    "${@:2}" "$rondo" train --device cuda --precision "$1" --model resnet8 --data "$data" \
        --val "$val" --epochs 2 --batch-size "$batch" --out "$run" 2>&1 | tee "$run.log" || return
    top1=$(sed -n 's/.*"top1": *\([-+.e0-9]*\).*/\1/p' "$run/metrics.jsonl" | tail -n 1)
    say "top-1 in $1: $top1, where $accuracy is needed"
    awk -v got="$top1" -v wanted="$accuracy" 'BEGIN { exit !(got + 0 >= wanted + 0) }'
}

part_accuracy() {
    local precision failed=0
    provide_data
    for precision in bf16 fp32; do
        train_to_accuracy $precision "${two_ranks[@]}" || failed=1
    done
    return $failed
}

part_nccl() {
    local visible=${CUDA_VISIBLE_DEVICES:-0}
    export CUDA_VISIBLE_DEVICES=${visible%%,*} RONDO_SIM_GPUS=1 NCCL_DEBUG=WARN
    provide_data
    train_to_accuracy bf16 "${two_hosts[@]}"
    grep -q 'gradients over NCCL' "$scratch/bf16.log" || die "the gradients did not go over NCCL"
}

# compare WHAT PROGRAM
compare() {
    "$python" -c 'import importlib.util as u; exit(not u.find_spec("torchvision"))' ||
        skip "$python lacks PyTorch and torchvision; see --python"
    PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} "$python" -m benchmarks.compare.gpu "$@" \
        ${simulated:+--simulated} ${quick:+--quick}
}

part_compile() {
    compare compile "$rondo"
}

part_speed() {
    compare steps "$rondo"
}

part_profile() {
    local work=(--model resnet50 --shape 224x224x3 --classes 1000 --batch-size 256)
    [[ $simulated ]] && work=(--model resnet8 --shape 8x8x3 --classes 10 --batch-size 4)
    "$rondo" bench step --device cuda --precision bf16 --profile --steps 5 "${work[@]}"
}

part_fusion() {
    compare fusion "$rondo"
}

part_convolutions() {
    compare convolutions "$programs/conv_bench"
}

run_inside() {
    [[ $1 == build || $1 == compile || -d $folder/tests ]] || die "run the part 'build' first"
    scratch=$(mktemp -d) commands=()
    trap 'rm -rf "$scratch"' EXIT
    export CK_FORK=no TORCHINDUCTOR_CACHE_DIR=$folder/cache/inductor
    case $1 in
    speed | profile | fusion | convolutions) export XDG_CACHE_HOME=$folder/cache ;;
    # These may share the GPU, so what they learn by timing kernels must not be kept.
    wrappers | layers | sanitizer | ranks | accuracy | nccl) export XDG_CACHE_HOME=$scratch ;;
    esac
    "part_$1"
}
