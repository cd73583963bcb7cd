# The one target that needs the client.
$(BUILD)/fuzz_archive: $(BUILD)/obj/qa/fuzz/fuzz_archive.o \
		$(call objects_under,client/base client/archive client/feed) $(BUILD)/libmetrics.a
	@$(LINK) -fsanitize=fuzzer -o $@ $^ $(CLIENT_LIBS) $(METRICS_LIBS)
