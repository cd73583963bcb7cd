TEST_PROGRAMS += $(BUILD)/no_lease
$(BUILD)/no_lease: $(BUILD)/obj/qa/system/no_lease.o
	@$(LINK) -o $@ $^
