BUILD_PACKAGES += libtraceevent-dev
INCLUDES += $(call package_cflags,libtraceevent)
METRICS_LIBS += -ltraceevent
