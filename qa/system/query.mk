TEST_PROGRAMS += $(BUILD)/system/random_archive
$(BUILD)/system/random_archive: $(BUILD)/obj/qa/system/random_archive.o $(BUILD)/libclient.a \
		$(BUILD)/libmetrics.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(CLIENT_LIBS) $(METRICS_LIBS)
