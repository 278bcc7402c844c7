package redisstore_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/retrial-ci/retrial/internal/store"
	"github.com/retrial-ci/retrial/internal/store/redisstore"
	"github.com/retrial-ci/retrial/internal/store/storetest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tryOpen opens the store, enqueues an item, and returns the warnings.
func tryOpen(t *testing.T, url string) (string, error) {
	var log strings.Builder
	s, err := redisstore.Open(t.Context(), url, redisstore.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	if err != nil {
		return "", err
	}
	defer s.Close()
	_, err = s.Enqueue(t.Context(), store.Item{Queue: "q", ID: "a"})
	return log.String(), err
}

func client(t *testing.T, server *storetest.RedisServer) *redis.Client {
	c := redis.NewClient(&redis.Options{Addr: server.Addr})
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestWarnings(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"--appendonly yes":                                "",
		"--appendonly no":                                 "appendonly yes",
		"--appendonly yes --appendfsync no":               "never syncs",
		"--appendonly yes --maxmemory-policy allkeys-lru": "may evict",
		"--appendonly yes --user default on nopass ~retrial:* +@all resetchannels": "cannot subscribe",
		"--user default on nopass ~* &* +@all -info":                               "cannot tell",
	} {
		warnings, err := tryOpen(t, storetest.StartRedis(t, storetest.RedisOptions{Args: strings.Fields(args)}).URL)
		if err != nil || !strings.Contains(warnings, want) || strings.Count(warnings, "WARN") != min(len(want), 1) {
			t.Errorf("%s: got %q, %v; want %q", args, warnings, err, want)
		}
	}
}

// certificate writes a self-signed certificate for 127.0.0.1, and its key.
func certificate(t *testing.T) (certFile, keyFile string) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	check(t, err)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	check(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	check(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return certFile, keyFile
}

func TestTLSAndPassword(t *testing.T) {
	t.Parallel()
	cert, key := certificate(t)
	server := storetest.StartRedis(t, storetest.RedisOptions{TLS: true, Args: []string{
		"--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", cert,
		"--tls-auth-clients", "optional", "--requirepass", "hunter/2",
	}})
	at := "@" + server.Addr
	for url, want := range map[string]string{
		"rediss://:hunter%2F2" + at + "/3?ca_file=" + cert: "",
		"rediss://:hunter%2F2" + at:                        "certificate",
		"rediss://:hunter3" + at + "?ca_file=" + cert:      "WRONGPASS",
		"rediss://" + server.Addr + "?ca_file=" + cert:     "NOAUTH",
		"rediss://:hunter%2F2" + at + "?ca_file=" + key:    "no PEM certificate",
		"rediss://:hunter%2F2" + at + "?cert_file=" + cert: "key_file",
		"redis://:hunter%2F2" + at + "?ca_file=" + cert:    "rediss://",
		"rediss://:hunter/2" + at:                          "percent-encoded",
		"rediss://:/hunter2" + at:                          "percent-encoded",
		"rediss://:hunter%2F2" + at + "?colour=red":        "colour",
		"http://:hunter%2F2" + at:                          "scheme",
		"":                                                 "redis://",
	} {
		_, err := tryOpen(t, url)
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter")) {
			t.Errorf("%s: got %v; want %q and no password", url, err, want)
		}
	}
}

func TestRestart(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), storetest.StartRedis(t, storetest.RedisOptions{Persist: true})
	s := server.Open(nil)
	_, err := s.Enqueue(ctx, store.Item{Queue: "q", ID: "a"})
	check(t, err)
	lease, err := s.Lease(ctx, store.Want{Queues: []string{"q"}, TTL: time.Hour})
	check(t, err)

	server.Kill()
	if err := s.Ping(ctx); err == nil || !strings.Contains(err.Error(), server.Addr) {
		t.Errorf("Ping of a dead server: %v", err)
	}
	server.Restart()
	check(t, s.Ack(ctx, lease.Fence))
	for c := client(t, server); c.PubSubNumSub(ctx, "retrial:wake:0").Val()["retrial:wake:0"] == 0; {
		time.Sleep(10 * time.Millisecond)
	}
}

// A waiter would find its work without the signal too, only later.
func TestEnqueueSignalsOtherReplicas(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	server := storetest.StartRedis(t, storetest.RedisOptions{})
	signals := client(t, server).Subscribe(ctx, "retrial:wake:0")
	defer signals.Close()
	_, err := signals.Receive(ctx)
	check(t, err)
	_, err = server.Open(nil).Enqueue(ctx, store.Item{Queue: "jobs", ID: "a"})
	check(t, err)
	if signal, err := signals.ReceiveMessage(ctx); err != nil || signal.Payload != "jobs" {
		t.Errorf("got %v, %v; want a signal for jobs", signal, err)
	}
}

func TestFullServerRefusesWholeWrites(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), storetest.StartRedis(t, storetest.RedisOptions{})
	s, c := server.Open(nil), client(t, server)
	check(t, c.ConfigSet(ctx, "maxmemory", "1").Err())
	if _, err := s.Enqueue(ctx, store.Item{Queue: "q", ID: "a"}); err == nil || s.Ping(ctx) == nil {
		t.Errorf("a full server took a write or passed Ping: %v", err)
	}
	if keys := c.DBSize(ctx).Val(); keys != 1 {
		t.Errorf("%d keys, want only the layout's version", keys)
	}
}

func TestFinishedWorkLeavesNoKeys(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), storetest.StartRedis(t, storetest.RedisOptions{})
	s := server.Open(nil)
	_, err := s.Enqueue(ctx, store.Item{Queue: "q", ID: "a", Payload: []byte("x")})
	check(t, err)
	lease, err := s.Lease(ctx, store.Want{Queues: []string{"q"}, TTL: time.Hour})
	check(t, err)
	_, appendErr := s.Append(ctx, "l", store.Entry{ID: "1"}, &lease.Fence)
	_, putErr := s.Put(ctx, "k", nil, store.Absent)
	check(t, errors.Join(appendErr, putErr, s.Ack(ctx, lease.Fence), s.DeleteList(ctx, "l"), s.Delete(ctx, "k", store.AnyVersion)))
	if keys := client(t, server).Keys(ctx, "*").Val(); len(keys) != 3 {
		t.Errorf("got %q, want only the layout's version and two counters", keys)
	}
}

func TestNewerLayoutIsRefused(t *testing.T) {
	t.Parallel()
	server := storetest.StartRedis(t, storetest.RedisOptions{})
	check(t, client(t, server).Set(t.Context(), "retrial:format", 2, 0).Err())
	if _, err := tryOpen(t, server.URL); !errors.Is(err, store.ErrNewerFormat) {
		t.Errorf("got %v, want ErrNewerFormat", err)
	}
}
