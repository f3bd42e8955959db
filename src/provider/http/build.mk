libdifferently_a_SOURCES += \
	src/provider/http/http.c src/provider/http/http.h \
	src/provider/http/key.c src/provider/http/key.h \
	src/provider/http/reply.c \
	src/provider/http/url.c src/provider/http/url.h

canned_server = tests/unit/canned-server.c tests/unit/canned-server.h
check_PROGRAMS += tests/unit/test-http
tests_unit_test_http_SOURCES = tests/unit/test-http.c $(canned_server)
