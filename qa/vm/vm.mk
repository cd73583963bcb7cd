# `make check-vm` runs qa/vm/test_*.sh in a QEMU guest, where the whole system may be traced.

.PHONY: check-vm vm-programs

VM_PACKAGES := qemu-system-x86 busybox cpio kmod libdlm-dev
# A script in the source tree and its arguments, as in VM='qa/system/run kernel'.
# Without one, qa/vm/run and qa/vm/kvm/run each get a guest.
VM ?=

ifeq ($(wildcard /usr/include/libdlm.h),)
NOT_TIDIED += qa/vm/dlm_load.c
endif

$(BUILD)/dlm_load: $(BUILD)/obj/qa/vm/dlm_load.o
	@$(LINK) -o $@ $^ -ldlm

vm-programs: all $(BUILD)/settle $(BUILD)/kernel_load $(BUILD)/dlm_load $(BUILD)/qa/clock_workload

check-vm:
	@$(call need_packages,$(DEMO_PACKAGES) $(CHECK_PACKAGES) $(VM_PACKAGES))
	@$(SUBMAKE) vm-programs
	@qa/vm/boot $(abspath $(BUILD)) $(or $(VM),qa/vm/run)
	@$(if $(VM),,qa/vm/boot $(abspath $(BUILD)) qa/vm/kvm/run)
