CHECK_PACKAGES += g++ bpftrace systemtap-sdt-dev python3

KERNEL_LOAD_OBJECT := $(BUILD)/obj/qa/system/kernel_load.o
$(KERNEL_LOAD_OBJECT) $(BUILD)/tidy/qa/system/kernel_load.ok: EXTRA_CFLAGS += -I$(STAGE)/include
$(KERNEL_LOAD_OBJECT): $(STAGE)/include/pcp/weave.h $(STAGE)/include/pcp/weave_field.h

TEST_PROGRAMS += $(BUILD)/kernel_load
BENCH_PROGRAMS += $(BUILD)/kernel_load
$(BUILD)/kernel_load: $(KERNEL_LOAD_OBJECT) $(STAGE)/lib/libpcp_weave.a
	@$(LINK) -o $@ $^
