TEST_PROGRAMS += $(BUILD)/system/night_archives
BENCH_PROGRAMS += $(BUILD)/system/night_archives

$(BUILD)/system/night_archives: $(BUILD)/obj/qa/system/night_archives.o $(BUILD)/libclient.a \
		$(BUILD)/libmetrics.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(CLIENT_LIBS) $(METRICS_LIBS)
