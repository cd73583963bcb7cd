GENERATED += $(BUILD)/gen/log_formats.h
STAGED += $(STAGE)/$(PRIVATE)/formats.conf

$(BUILD)/gen/log_formats.h: metrics/log/formats.conf
	@mkdir -p $(@D)
	@sed -e '/^#/d' -e 's/[\\"?]/\\&/g' -e 's/.*/"&\\n"/' $< >$@

# For reading only: the programs hold a copy.
$(STAGE)/$(PRIVATE)/formats.conf: metrics/log/formats.conf
	@install -D -m 644 $< $@
