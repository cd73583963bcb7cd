# `make check-interop` gives the exports to other projects' readers. It needs npm and micromamba,
# with which it installs those readers under $(BUILD)/interop.

.PHONY: check-interop

INTEROP := $(BUILD)/interop

$(INTEROP)/babeltrace/babeltrace2:
	@qa/interop/need-babeltrace $(@D)

$(INTEROP)/npm/node_modules/@paulirish/trace_engine/package.json:
	@mkdir -p $(INTEROP)/npm
	npm install --prefix $(INTEROP)/npm --no-audit --no-fund --ignore-scripts \
		@paulirish/trace_engine@0.0.71

$(INTEROP)/otlp/bin/python:
	micromamba create -q -y -p $(abspath $(INTEROP))/otlp --override-channels -c conda-forge \
		opentelemetry-proto

check-interop:
	@$(call need_packages,$(DEMO_PACKAGES) $(CHECK_PACKAGES))
	@$(SUBMAKE) all $(INTEROP)/babeltrace/babeltrace2 $(INTEROP)/otlp/bin/python \
		$(INTEROP)/npm/node_modules/@paulirish/trace_engine/package.json
	@WEAVE_BUILD=$(abspath $(BUILD)) qa/interop/check
