/* rondo-cuda-qualify MODULE GPU ALGORITHM...
 *
 * The GPU back end runs this to try kernels outside its own CUDA context, and reads what it prints:
 * see layers/conv/cuda/hopper/qualify.c. */
#include <dlfcn.h>
#include <rondo/base.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>

int main(int count, char **arguments)
{
    if (count < 4) {
        fprintf(stderr, "usage: rondo-cuda-qualify MODULE GPU ALGORITHM...\n");
        return 2;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* a kernel that hangs must not outlive the run */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    setvbuf(stdout, NULL, _IOLBF, 0);

    rondo_status (*self_test)(int, const char *) = NULL;
    void *module = dlopen(arguments[1], RTLD_NOW);
    *(void **)&self_test = module ? dlsym(module, "rondo_cuda_self_test") : NULL;
    if (!self_test) {
        printf("unable %s\n", dlerror());
        return 1;
    }
    for (int i = 3; i < count; i++) {
        const rondo_status status = self_test((int)strtol(arguments[2], NULL, 10), arguments[i]);
        if (status != RONDO_OK) {
            printf("%s %s\n", status == RONDO_ERROR_DEVICE ? "failed" : "unable",
                   rondo_error_message());
            return 1;
        }
        printf("passed %s\n", arguments[i]);
    }
    return 0;
}
