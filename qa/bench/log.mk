BENCH_PROGRAMS += $(BUILD)/bench/log_load

$(BUILD)/bench/log_load: $(BUILD)/obj/qa/bench/log_load.o $(BUILD)/libclient.a $(BUILD)/libmetrics.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(CLIENT_LIBS) $(METRICS_LIBS)
