$(BUILD)/fuzz_run_cache: $(BUILD)/obj/qa/fuzz/fuzz_run_cache.o $(BUILD)/libclient.a \
		$(BUILD)/libmetrics.a
	@$(LINK) -fsanitize=fuzzer -o $@ $^ $(CLIENT_LIBS) $(METRICS_LIBS)
