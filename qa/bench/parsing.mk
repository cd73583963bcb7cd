BENCH_PACKAGES += libyajl-dev

BENCH_PROGRAMS += $(BUILD)/bench/parsing
$(BUILD)/bench/parsing: $(BUILD)/obj/qa/bench/parsing.o $(BUILD)/libmetrics.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ -lyajl $(METRICS_LIBS)
