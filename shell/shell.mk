BUILD_PACKAGES += bash-builtins
CHECK_PACKAGES += zsh dash busybox openssh-client sudo locales
BENCH_PACKAGES += zsh

SHELL_SCRIPTS := pcp.sh auto.bash portable.sh hook.bash hook.zsh
TEMPLATES += $(foreach file,$(SHELL_SCRIPTS),$(PRIVATE)/$(file)=shell/$(file))

BASH_INCLUDE ?= /usr/include/bash
SHELL_COMMON := $(call objects_under,shell/common metrics/shell)
$(BUILD)/obj/shell/%.o $(BUILD)/obj/metrics/shell/%.o: EXTRA_CFLAGS += -fPIC -fvisibility=hidden
$(BUILD)/obj/shell/builtin/%.o $(BUILD)/tidy/shell/builtin/%.ok: EXTRA_CFLAGS += -DHAVE_CONFIG_H \
	-DSHELL $(addprefix -isystem $(BASH_INCLUDE),/.. / /include /builtins)

# Bound at once, so that a bash that lacks a symbol refuses the builtin and does not die of it.
# Code and constants share an aligned mapping, which saves each forked child page faults.
STAGED += $(STAGE)/$(PRIVATE)/pcp_trace.so
$(STAGE)/$(PRIVATE)/pcp_trace.so: $(call objects_under,shell/builtin) $(SHELL_COMMON) $(EMIT_OBJECTS)
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(LINK) -shared -Wl,-z,nodelete,-z,now,-z,noseparate-code,-z,max-page-size=65536 -o $@ $^

STAGED += $(STAGE)/$(PRIVATE)/pcp_trace_helper
$(STAGE)/$(PRIVATE)/pcp_trace_helper: $(call objects_under,shell/helper) $(SHELL_COMMON) $(EMIT_OBJECTS) \
		$(BUILD)/libmetrics.a
	@mkdir -p $(@D)
	@echo "  LINK  $@"
	@$(LINK) -o $@ $^
