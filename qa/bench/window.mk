BENCH_PROGRAMS += $(BUILD)/bench/window_reader
$(BUILD)/bench/window_reader: $(BUILD)/obj/qa/bench/window_reader.o $(BUILD)/libclient.a \
		$(BUILD)/libmetrics.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(CLIENT_LIBS) $(METRICS_LIBS)
