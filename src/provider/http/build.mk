libdifferently_a_SOURCES += \
	src/provider/http/http.c src/provider/http/http.h \
	src/provider/http/key.c src/provider/http/key.h \
	src/provider/http/reply.c \
	src/provider/http/retry.c src/provider/http/retry.h \
	src/provider/http/url.c src/provider/http/url.h
