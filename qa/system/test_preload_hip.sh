# shellcheck shell=bash disable=SC2016
# The hip wrapper: with AMD's runtime, whose calls fail without a GPU, and with stand-ins of our own.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# record_hip JQ COMMAND...: the output must be that of an untraced run. Prints JQ of the markers.
record_hip() {
    "${@:2}" >plain
    pmweave record -q -f -o archive --no-processes --preload hip -- "${@:2}" >wrapped
    diff plain wrapped
    pmweave dump -a archive --json | jq -cs "map(select(.source == \"marker\")) | sort_by(.time) | $1"
}

test_the_real_runtime_gives_the_statuses() {
    local runtime
    runtime=$(ldconfig -p | awk '/libamdhip64\.so\.[0-9]/ { path = $NF } END { print path }')
    [[ $runtime ]] || skip "needs libamdhip64"
    cat >real.c <<'END'
#include <stdio.h>
int hipInit(unsigned), hipMalloc(void **, size_t), hipDeviceSynchronize(void);
int main(void)
{
    void *memory;
    printf("[%d,", hipInit(0));
    printf("%d,", hipMalloc(&memory, 4096));
    printf("%d]\n", hipDeviceSynchronize());
}
END
    gcc real.c -o real "$runtime"
    record_hip '(map(select(.name | startswith("hip.")).status)),
        [.[0].name, .[1].name, .[1].parent == .[0].id]' ./real >seen
    assert_equal "$(<plain)"$'\n["hip.Init","hsa.init",true]' "$(<seen)"
}

# The stand-in for the three libraries prints what it is given.
write_hip_stand_in() {
    cat >calls.h <<'END'
#include <stdint.h>
#include <stdio.h>
typedef struct { uint32_t x, y, z; } dim3;
int hipMemcpyAsync(void *, void *, size_t, int, void *), roctxRangePushA(char *), roctxRangePop(void);
int hipLaunchKernel(void *, dim3, dim3, void **, size_t, void *);
int hipModuleLaunchKernel(void *, int, int, int, int, int, int, int, void *, void **, void **);
int64_t hsa_signal_wait_scacquire(uint64_t);
uint64_t roctxRangeStartA(char *);
void roctxRangeStop(uint64_t), roctxMarkA(char *);
END
    cat >stand_in.c <<'END'
#include "calls.h"
static int depth, last_id;
int hipMemcpyAsync(void *to, void *from, size_t size, int kind, void *stream)
{
    printf("copy %p %p %zu %d %p\n", to, from, size, kind, stream);
    return 2;
}
int hipLaunchKernel(void *f, dim3 grid, dim3 block, void **arguments, size_t shared, void *stream)
{
    return !printf("launch %p %u %u %p %zu %p\n", f, grid.z, block.z, arguments, shared, stream);
}
int hipModuleLaunchKernel(void *f, int a, int b, int c, int x, int y, int z, int shared, void *stream,
                          void **arguments, void **extra)
{
    return !printf("launch %d %d %d %p %p %p\n", c, z, shared, stream, arguments, extra);
}
int64_t hsa_signal_wait_scacquire(uint64_t signal) { return signal << 40; }
int roctxRangePushA(char *message) { return depth++; }
int roctxRangePop(void) { return depth ? --depth : -1; }
uint64_t roctxRangeStartA(char *message) { return last_id += 1024; }
void roctxRangeStop(uint64_t id) { printf("stop %d\n", (int)id); }
void roctxMarkA(char *message) { puts(message); }
END
    echo 'hip_4.2 { hip*; }; ROCR_1 { hsa_*; }; ROCTX_4.1 { roctx*; };' >versions
    gcc -shared -fPIC stand_in.c -o libamdhip-hsa-runtime-roctx.so -Wl,--version-script=versions
}

test_calls_and_ranges_of_a_library_that_python_loads() {
    write_hip_stand_in
    cat >job.c <<'END'
#include "calls.h"
#include <pthread.h>
#define AT(address) (void *)address
int run(void)
{
    pthread_t thread;
    uint64_t first = roctxRangeStartA("first"), second = roctxRangeStartA("second");
    printf("%d\n", roctxRangePushA("step"));
    printf("%d\n", hipMemcpyAsync(AT(1), AT(2), (size_t)5 << 32, 1, AT(7)));
    hipLaunchKernel(AT(1), (dim3){2, 3, 4}, (dim3){4, 4, 2}, AT(5), 6, AT(8));
    hipModuleLaunchKernel(AT(1), 1, 2, 3, 4, 5, 6, 7, AT(9), AT(10), AT(11));
    printf("%d\n", roctxRangePop());
    printf("%d %lld\n", roctxRangePop(), (long long)hsa_signal_wait_scacquire(3));
    roctxRangeStop(second);
    roctxMarkA("between");
    pthread_create(&thread, NULL, (void *)roctxRangeStop, AT(first));
    return pthread_join(thread, NULL);
}
END
    gcc -shared -fPIC job.c -o job.so -L. -lamdhip-hsa-runtime-roctx -Wl,-rpath,"$PWD"
    record_hip '. as $all | (.[] | [.name, .status, .fields, .parent == $all[2].id]),
        [.[0].duration_ns > .[1].duration_ns]' \
        /usr/bin/python3 -c 'import ctypes; exit(ctypes.CDLL("./job.so").run())' >seen
    diff - seen <<'END'
["roctx.range",0,{"message":"first"},false]
["roctx.range",0,{"message":"second"},false]
["roctx.range",0,{"message":"step"},false]
["hip.MemcpyAsync",2,{"bytes":21474836480,"kind":"HtoD","stream":7},true]
["hip.LaunchKernel",0,{"blocks":24,"threads":32,"stream":8},true]
["hip.ModuleLaunchKernel",0,{"blocks":6,"threads":120,"stream":9},true]
["hsa.signal_wait",0,null,false]
["roctx.mark",null,{"message":"between"},false]
[true]
END
}

test_ranges_past_the_limits_are_counted_as_lost() {
    write_hip_stand_in
    cat >many.c <<'END'
#include "calls.h"
int main(void)
{
    for (int i = 0; i < 40; i++)
        roctxRangePushA("nested");
    for (int i = 0; i < 1030; i++)
        roctxRangeStartA("open");
    for (int i = 1; i <= 1030; i++)
        roctxRangeStop(i * 1024), printf("%d\n", roctxRangePop());
}
END
    gcc many.c -o many -L. -lamdhip-hsa-runtime-roctx -Wl,-rpath,"$PWD"
    assert_equal 1056 "$(record_hip 'map(select(.name == "roctx.range" and .status == 0)) | length' ./many)"
    assert_equal 14 "$(pmweave dump -a archive --json | jq -s 'map(select(.type == "loss").count) | add')"
}

test_a_program_without_the_runtime_finds_none_of_it() {
    local names
    names=$(nm -D --defined-only "$WEAVE_PREFIX/lib/weave/preload/hip.so" |
        sed -nE 's/.* T ((hip|hsa_|roctx)[^@]*).*/\1/p')
    assert_contains "$names" hipMalloc
    {
        echo '#include <dlfcn.h>'
        echo '#include <stdio.h>'
        awk '{ print "extern int " $1 "(void) __attribute__((weak));" }' <<<"$names"
        echo 'int main(void) {'
        awk '{ printf "if (%s || dlsym(RTLD_DEFAULT, \"%s\")) puts(\"%s\");\n", $1, $1, $1 }' <<<"$names"
        echo 'puts("cpu"); }'
    } >probe.c
    gcc -D_GNU_SOURCE probe.c -o probe
    record_hip length ./probe
    assert_equal cpu "$(<wrapped)"
}

test_each_wrapper_has_the_version_of_the_real_function() {
    local runtimes
    mapfile -t runtimes < <(ldconfig -p | awk '/lib(amdhip64|hsa-runtime64)\.so\.[0-9]/ { print $NF }')
    ((${#runtimes[@]} >= 2)) || skip "needs libamdhip64"
    nm -D --defined-only "${runtimes[@]}" | awk '{ sub(/@@/, "@"); print $3 }' >real
    nm -D --defined-only "$WEAVE_PREFIX/lib/weave/preload/hip.so" |
        awk '/ T (hip|hsa_)/ { print $3 }' >ours
    assert_contains "$(<ours)" hipMalloc@hip_4.2
    assert_equal '' "$(comm -13 <(sort real) <(sort ours))"
}

test_a_roctx_without_versions_is_reported_as_a_loss() {
    write_hip_stand_in
    gcc -shared -fPIC stand_in.c -o librocprofiler-sdk-roctx.so
    echo 'void roctxMarkA(char *); int main(void) { roctxMarkA("unseen"); }' >new.c
    gcc new.c -o new -L. -lrocprofiler-sdk-roctx -Wl,-rpath,"$PWD"
    assert_equal '["loss"]' "$(record_hip 'map(.type)' ./new)"
}
