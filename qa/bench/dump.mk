BENCH_PACKAGES += time

BENCH_PROGRAMS += $(BUILD)/bench/dump_archive
$(BUILD)/bench/dump_archive: $(BUILD)/obj/qa/bench/dump_archive.o $(BUILD)/libclient.a \
		$(BUILD)/libmetrics.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(CLIENT_LIBS) $(METRICS_LIBS)
