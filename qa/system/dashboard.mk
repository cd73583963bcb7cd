DASHBOARD_PROGRAMS := $(addprefix $(BUILD)/,system/span_archive bench/shape_archive \
	bench/dashboard_frames bench/dashboard_keys bench/dashboard_zooms)
TEST_PROGRAMS += $(BUILD)/system/span_archive $(BUILD)/bench/shape_archive
BENCH_PROGRAMS += $(DASHBOARD_PROGRAMS)

$(DASHBOARD_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/qa/%.o $(BUILD)/libclient.a $(BUILD)/libmetrics.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(CLIENT_LIBS) $(METRICS_LIBS)
