BENCH_PROGRAMS += $(BUILD)/bench/queue_agent $(BUILD)/bench/records_client

$(BUILD)/bench/queue_agent: $(BUILD)/obj/qa/bench/queue_agent.o
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ -lpcp_pmda -lpcp

$(BUILD)/bench/records_client: $(BUILD)/obj/qa/bench/records_client.o $(EMIT_OBJECTS) \
		$(BUILD)/libmetrics.a
	@mkdir -p $(@D)
	@$(LINK) -o $@ $^ $(METRICS_LIBS)
