CHECK_PACKAGES += libsasl2-modules openssl strace

TEST_PROGRAMS += $(BUILD)/fetcher
$(BUILD)/fetcher: $(BUILD)/obj/qa/system/fetcher.o $(BUILD)/libmetrics.a
	@$(LINK) -o $@ $^ $(METRICS_LIBS)

TEST_PROGRAMS += $(BUILD)/settle
BENCH_PROGRAMS += $(BUILD)/settle
$(BUILD)/settle: $(BUILD)/obj/qa/system/settle.o
	@$(LINK) -o $@ $^ -lpcp
