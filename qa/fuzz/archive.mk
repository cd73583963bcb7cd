# The targets that need the feed.
$(BUILD)/fuzz_archive $(BUILD)/fuzz_index: $(BUILD)/%: $(BUILD)/obj/qa/fuzz/%.o \
		$(call objects_under,client/base client/archive client/feed) $(BUILD)/libmetrics.a
	@$(LINK) -fsanitize=fuzzer -o $@ $^ $(CLIENT_LIBS) $(METRICS_LIBS)
