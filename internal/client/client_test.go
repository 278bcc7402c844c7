package client_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/retrial-ci/retrial/internal/client"
)

func TestErrorsSayWhetherToTryAgain(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
		passing    bool
	}{
		{http.StatusUnauthorized, `{"error":"no such token"}`, "401: no such token", false},
		{http.StatusTooManyRequests, "", "429: Too Many Requests", true},
		{http.StatusBadGateway, "<html>a proxy's page", "502: Bad Gateway", true},
		{http.StatusOK, `{"labels":[`, "read the answer", true},
		{http.StatusMovedPermanently, "", "redirects to /elsewhere", false},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		defer server.Close()
		caller, err := client.New(server.URL, "token")
		if err == nil {
			_, err = caller.Grant(t.Context())
		}
		if err == nil || !strings.Contains(err.Error(), c.want) || client.Passing(err) != c.passing {
			t.Errorf("status %d gave %v (passing: %v), want %q (passing: %v)", c.status, err, client.Passing(err), c.want, c.passing)
		}
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	if _, err := client.New("retrial.example.com", "token"); err == nil || !strings.Contains(err.Error(), "https://") {
		t.Errorf("a server without a scheme gave %v", err)
	}
	if _, err := client.New("http://127.0.0.1", "two\nlines"); err == nil || strings.Contains(err.Error(), "two") {
		t.Errorf("a token of two lines gave %v", err)
	}
}
