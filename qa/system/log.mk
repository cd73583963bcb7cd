TEST_PROGRAMS += $(BUILD)/no_lease
$(BUILD)/no_lease: $(BUILD)/obj/qa/system/no_lease.o
	@$(LINK) -o $@ $^

TEST_PROGRAMS += $(BUILD)/before_open.so
$(BUILD)/before_open.so: $(BUILD)/obj/qa/system/before_open.o
	@$(LINK) -shared -o $@ $^
