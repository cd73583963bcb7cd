$(BUILD)/fuzz_view: $(BUILD)/obj/qa/fuzz/fuzz_view.o $(BUILD)/libclient.a $(BUILD)/libmetrics.a
	@$(LINK) -fsanitize=fuzzer -o $@ $^ $(CLIENT_LIBS) $(METRICS_LIBS)
