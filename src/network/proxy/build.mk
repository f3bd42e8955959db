libdifferently_a_SOURCES += \
	src/network/proxy/client.c src/network/proxy/client.h \
	src/network/proxy/connect.c src/network/proxy/connect.h \
	src/network/proxy/exchange.c src/network/proxy/exchange.h \
	src/network/proxy/gateway.c src/network/proxy/gateway.h \
	src/network/proxy/headers.c src/network/proxy/headers.h \
	src/network/proxy/hosts.c src/network/proxy/hosts.h \
	src/network/proxy/proxy.c src/network/proxy/proxy.h \
	src/network/proxy/redactor.c src/network/proxy/redactor.h \
	src/network/proxy/request.c src/network/proxy/request.h \
	src/network/proxy/upstream.c src/network/proxy/upstream.h

check_PROGRAMS += tests/unit/test-proxy-rules
tests_unit_test_proxy_rules_SOURCES = tests/unit/test-proxy-rules.c

noinst_PROGRAMS += tests/unit/serve-proxy
tests_unit_serve_proxy_SOURCES = tests/unit/serve-proxy.c
