libdifferently_a_SOURCES += \
	src/provider/adapters.c \
	src/provider/gate.h \
	src/provider/limiter.h \
	src/provider/provider.c src/provider/provider.h
