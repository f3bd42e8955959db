libdifferently_a_SOURCES += \
	src/provider/lib/http/http.c src/provider/lib/http/http.h \
	src/provider/lib/http/key.c src/provider/lib/http/key.h \
	src/provider/lib/http/reply.c \
	src/provider/lib/http/url.c src/provider/lib/http/url.h

canned_server = tests/unit/canned-server.c tests/unit/canned-server.h

check_PROGRAMS += tests/unit/test-http
tests_unit_test_http_SOURCES = tests/unit/test-http.c $(canned_server)
