TEST_PROGRAMS += $(BUILD)/system/span_archive
BENCH_PROGRAMS += $(addprefix $(BUILD)/,system/span_archive bench/dashboard_frames bench/dashboard_keys)

$(BUILD)/system/span_archive $(BUILD)/bench/dashboard_frames $(BUILD)/bench/dashboard_keys: \
		$(BUILD)/%: $(BUILD)/obj/qa/%.o $(BUILD)/libclient.a $(BUILD)/libmetrics.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(CLIENT_LIBS) $(METRICS_LIBS)
