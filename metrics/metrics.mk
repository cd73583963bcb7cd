BUILD_PACKAGES += libpcp3-dev libzstd-dev libiberty-dev
METRICS_LIBS += -lpcp -lzstd -liberty -lm

CATALOG := $(sort $(wildcard metrics/catalog/*.metrics))
GENERATED += $(BUILD)/gen/catalog.h
STAGED += $(STAGE)/$(PRIVATE)/pmns $(STAGE)/$(PRIVATE)/help

$(BUILD)/gen/catalog.h $(STAGE)/$(PRIVATE)/pmns $(STAGE)/$(PRIVATE)/help: \
		metrics/catalog/generate.awk $(CATALOG)
	@mkdir -p $(@D)
	@awk -v output=$(@F) -f $^ >$@

$(BUILD)/libmetrics.a: $(call objects_under,metrics)

$(foreach file,$(shell find metrics/pcp -type f), \
	$(eval $(call stage_copy,$(file:metrics/%=$(PRIVATE)/%),$(file))))
