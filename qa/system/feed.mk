CHECK_PACKAGES += python3-pcp

TEST_PROGRAMS += $(BUILD)/feed_driver
$(BUILD)/feed_driver: $(BUILD)/obj/qa/system/feed_driver.o $(BUILD)/libclient.a $(BUILD)/libmetrics.a
	@$(LINK) -o $@ $^ $(CLIENT_LIBS) $(METRICS_LIBS)
