BUILD_PACKAGES += libbabeltrace2-dev libtracecmd-dev libtracefs-dev libtraceevent-dev
CLIENT_LIBS += -lbabeltrace2 -ltracecmd -ltraceevent

$(BUILD)/obj/client/import/%.o $(BUILD)/tidy/client/import/%.ok: EXTRA_CFLAGS = \
	$(call package_cflags,libtracecmd) \
	$(shell pkg-config --atleast-version=2.1 babeltrace2 2>/dev/null && echo -DHAVE_CTF2)

CHECK_PACKAGES += babeltrace2 clang trace-cmd tcpdump liblttng-ust-dev gzip bsdutils
