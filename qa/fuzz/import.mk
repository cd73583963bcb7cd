# The readers of other tools' files.
$(patsubst %,$(BUILD)/fuzz_%,capture json_trace packet tracedat): $(BUILD)/fuzz_%: \
		$(BUILD)/obj/qa/fuzz/fuzz_%.o $(BUILD)/libclient.a $(BUILD)/libmetrics.a
	@$(LINK) -fsanitize=fuzzer -o $@ $^ $(CLIENT_LIBS) $(METRICS_LIBS)
