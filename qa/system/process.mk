CHECK_PACKAGES += autoconf cmake dash python3 strace time zsh

PROCESS_PROGRAMS := $(BUILD)/process_load $(BUILD)/refuse_perf
TEST_PROGRAMS += $(PROCESS_PROGRAMS)
BENCH_PROGRAMS += $(PROCESS_PROGRAMS)
vm-programs: $(PROCESS_PROGRAMS)
$(PROCESS_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/qa/system/%.o
	@$(LINK) -pthread -o $@ $^
