libdifferently_a_SOURCES += \
	src/provider/daytona/daytona.c src/provider/daytona/daytona.h \
	src/provider/daytona/lifecycle.c src/provider/daytona/lifecycle.h \
	src/provider/daytona/sandboxes.c src/provider/daytona/sandboxes.h \
	src/provider/daytona/toolbox.c src/provider/daytona/toolbox.h
