BENCH_PROGRAMS += $(BUILD)/bench/skip_waits.so
$(BUILD)/bench/skip_waits.so: $(BUILD)/obj/qa/bench/skip_waits.o
	@mkdir -p $(@D)
	@$(LINK) -shared -o $@ $^
