# The programs that test and measure libpcp_weave. They are built as a user's would be.
CHECK_PACKAGES += g++ clang acl ldap-utils python3 openmpi-bin valgrind
BENCH_PACKAGES += liblttng-ust-dev babeltrace2

MARKER_OBJECTS := $(addprefix $(BUILD)/obj/qa/,system/marker_cases.o system/marker_limits.o \
	bench/marker_loop.o)
$(MARKER_OBJECTS) $(MARKER_OBJECTS:$(BUILD)/obj/%.o=$(BUILD)/tidy/%.ok): \
	EXTRA_CFLAGS += -I$(STAGE)/include
$(MARKER_OBJECTS): $(STAGE)/include/pcp/weave.h $(STAGE)/include/pcp/weave_field.h

TEST_PROGRAMS += $(BUILD)/markers/marker_cases
$(BUILD)/markers/marker_cases: $(BUILD)/obj/qa/system/marker_cases.o $(STAGE)/lib/libpcp_weave.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^

TEST_PROGRAMS += $(BUILD)/markers/marker_limits
BENCH_PROGRAMS += $(BUILD)/markers/marker_limits
$(BUILD)/markers/marker_limits: $(BUILD)/obj/qa/system/marker_limits.o $(STAGE)/lib/libpcp_weave.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ -Wl,-z,now

TEST_PROGRAMS += $(BUILD)/markers/marker_loop
BENCH_PROGRAMS += $(BUILD)/markers/marker_loop $(BUILD)/markers/marker_loop_lttng
$(BUILD)/markers/marker_loop: $(BUILD)/obj/qa/bench/marker_loop.o $(LIBWEAVE)
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ -Wl,-rpath,$(abspath $(STAGE)/lib)

$(BUILD)/markers/marker_loop_lttng: qa/bench/marker_loop.c $(wildcard qa/bench/marker_lttng.*)
	@mkdir -p $(@D)
	@$(LINK) -I. -DWITH_LTTNG -o $@ $(filter %.c,$^) -llttng-ust -llttng-ust-common -ldl
NOT_TIDIED += qa/bench/marker_lttng.c # nothing but LTTng's macros

$(BUILD)/unit/test_ring: $(LIBWEAVE_OBJECTS)

# The same tests, with both ends of the ring compiled for ThreadSanitizer.
THREAD_CHECKED := $(patsubst $(BUILD)/obj/%,$(BUILD)/obj/threads/%,$(LIBWEAVE_OBJECTS) \
	$(filter-out %/source.o,$(call objects_under,pmda/source/ring)) $(BUILD)/obj/qa/unit/test_ring.o)
$(BUILD)/obj/threads/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	@echo "  CC    $< (ThreadSanitizer)"
	@$(CC) $(COMPILE_FLAGS) -O1 -g -fsanitize=thread -Wno-tsan -MMD -MP -c -o $@ $<

TEST_PROGRAMS += $(BUILD)/markers/ring_threads
$(BUILD)/markers/ring_threads: $(THREAD_CHECKED) $(BUILD)/libunit.a $(BUILD)/libclient.a \
		$(BUILD)/libagent.a $(BUILD)/libmetrics.a
	@mkdir -p $(@D)
	@$(LINK) -fsanitize=thread -o $@ $^ $(call package_libs,check) \
		$(CLIENT_LIBS) $(AGENT_LIBS) $(METRICS_LIBS)
