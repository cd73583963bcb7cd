TEST_PROGRAMS += $(BUILD)/before_open.so
$(BUILD)/before_open.so: $(BUILD)/obj/qa/system/before_open.o
	@$(LINK) -shared -o $@ $^
