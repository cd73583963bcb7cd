GENERATED += $(BUILD)/gen/pairing_rules.h
STAGED += $(STAGE)/$(PRIVATE)/pairing.conf

$(BUILD)/gen/pairing_rules.h: metrics/pairing/builtin.conf
	@mkdir -p $(@D)
	@sed -e 's/[\\"]/\\&/g' -e 's/.*/"&\\n"/' $< >$@

# For reading only: the programs hold a copy.
$(STAGE)/$(PRIVATE)/pairing.conf: metrics/pairing/builtin.conf
	@install -D -m 644 $< $@
