CHECK_PACKAGES += autoconf cmake dash python3 strace time zsh

PROCESS_PROGRAMS := $(BUILD)/process_load $(BUILD)/refuse_perf
TEST_PROGRAMS += $(PROCESS_PROGRAMS) $(BUILD)/refuse_leases
BENCH_PROGRAMS += $(PROCESS_PROGRAMS)
vm-programs: $(PROCESS_PROGRAMS)
$(BUILD)/refuse_perf $(BUILD)/refuse_leases: $(BUILD)/obj/qa/system/refuse.o
	@$(LINK) -o $@ $^
$(BUILD)/process_load: $(BUILD)/obj/qa/system/process_load.o
	@$(LINK) -pthread -o $@ $^
