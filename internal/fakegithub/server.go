// Package fakegithub is a stateful stand-in for GitHub on loopback, for tests
// and the demo. It is laid out like GitHub Enterprise Server: pages and git at
// URL, and the REST API at APIURL.
//
// A scenario plays the people and the CI through Server, Repo and Pull. Those
// methods deliver their webhooks before they return. They report misuse and git
// errors to Options.Fail and Server.Err, so a scenario reads as a plain list of steps.
package fakegithub

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

const apiPrefix = "/api/v3"

// Options configure a Server.
type Options struct {
	// Permissions and Events are the App's, as in a manifest. The App gets nothing beyond them.
	Permissions map[string]string
	Events      []string
	// HookURL receives the App's deliveries. SetHookURL can name it later.
	HookURL string
	// Unregistered starts without an App, which the manifest flow then creates.
	Unregistered bool
	// NoRunDetails answers every dispatch with 204, as older Enterprise Servers do.
	NoRunDetails bool
	// Limits are off by default, since tests do an hour's work in seconds.
	Limits Limits
	// Listen is a loopback address. By default a free port is taken.
	Listen string
	// Now is the clock for everything but the App's JWT, which clients sign by the real time.
	Now func() time.Time
	// Fail is told of each error in a scenario. Tests pass t.Fatal.
	Fail func(args ...any)
}

// Server is one GitHub with one App. It is safe for concurrent use.
type Server struct {
	url, blobURL string
	dir          string
	now          func() time.Time
	onFail       func(args ...any)
	noRunDetails bool
	limits       Limits
	routes       []route
	listeners    []*http.Server
	hookClient   *http.Client
	closing      context.Context
	stop         context.CancelFunc
	background   sync.WaitGroup

	mu            sync.Mutex
	changed       chan struct{}
	err           error
	lastID        int64
	app           App
	accounts      map[string]*account
	repos         map[string]*Repo
	installations []*installation
	tokens        map[string]*token
	blobs         map[string]blob
	hooks         hookState
	calls         Calls
	faults        faultState
	visitor       string
	drafts        map[string]*draft
	grants        map[string]grant
}

// Start serves a new GitHub until Close.
func Start(options Options) (*Server, error) {
	s := &Server{
		now: options.Now, onFail: options.Fail, noRunDetails: options.NoRunDetails, changed: make(chan struct{}),
		// Real ids do not fit in 32 bits.
		lastID:   5_000_000_000,
		accounts: map[string]*account{}, repos: map[string]*Repo{},
		tokens: map[string]*token{}, blobs: map[string]blob{}, calls: Calls{},
		hookClient: newHookClient(), limits: options.Limits,
		faults:  faultState{planned: map[string][]Fault{}, struck: map[Fault]int{}},
		visitor: "octocat", drafts: map[string]*draft{}, grants: map[string]grant{},
	}
	if s.now == nil {
		s.now = time.Now
	}
	s.closing, s.stop = context.WithCancel(context.Background())
	s.routes = s.routeTable()
	if err := s.open(options); err != nil {
		return nil, errors.Join(fmt.Errorf("start the stand-in for GitHub: %w", err), s.Close())
	}
	return s, nil
}

func (s *Server) open(options Options) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !options.Unregistered {
		if err := s.register(App{Name: "Retrial", Owner: "retrial-ci", HookURL: options.HookURL,
			Permissions: options.Permissions, Events: options.Events}); err != nil {
			return err
		}
	}
	if s.dir, err = os.MkdirTemp("", "fakegithub-"); err != nil {
		return err
	}
	if s.blobURL, err = s.serve("", http.HandlerFunc(s.serveBlob)); err != nil {
		return err
	}
	s.url, err = s.serve(options.Listen, s.handler())
	return err
}

func (s *Server) serve(address string, handler http.Handler) (string, error) {
	if address == "" {
		address = "127.0.0.1:0"
	}
	tcp, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return "", err
	}
	if !tcp.IP.IsLoopback() {
		return "", fmt.Errorf("%s is not a loopback address", address)
	}
	listener, err := net.ListenTCP("tcp", tcp)
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	s.listeners = append(s.listeners, server)
	s.background.Go(func() { _ = server.Serve(listener) })
	return "http://" + listener.Addr().String(), nil
}

// Close stops the server and removes its repositories.
func (s *Server) Close() error {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	var errs []error
	for _, server := range s.listeners {
		errs = append(errs, server.Close())
	}
	s.background.Wait()
	s.hookClient.CloseIdleConnections()
	return errors.Join(append(errs, os.RemoveAll(s.dir))...)
}

// URL is the root of the web pages and of git, without a final slash.
func (s *Server) URL() string { return s.url }

// APIURL is the root of the REST API, without a final slash.
func (s *Server) APIURL() string { return s.url + apiPrefix }

// Err returns the first error of the scenario.
func (s *Server) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Wait returns once the condition holds. It checks after each change of state
// and each API call, and the condition may call any method that reads.
func (s *Server) Wait(ctx context.Context, condition func() bool) error {
	for {
		changed := read(s, func() chan struct{} { return s.changed })
		if condition() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("wait for GitHub's state: %w", context.Cause(ctx))
		}
	}
}

// change runs f under the lock, wakes the waiters and returns the deliveries that f caused.
func (s *Server) change(f func()) []*Delivery {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	close(s.changed)
	s.changed = make(chan struct{})
	outbox := s.hooks.outbox
	s.hooks.outbox = nil
	return outbox
}

// step runs one step of a scenario and sends its deliveries.
func (s *Server) step(f func() error) {
	var err error
	s.send(s.change(func() {
		if err = f(); s.err == nil {
			s.err = err
		}
	}))
	if err != nil && s.onFail != nil {
		s.onFail("fakegithub: " + err.Error())
	}
}

// set is a step that cannot fail.
func (s *Server) set(f func()) { s.send(s.change(f)) }

func read[T any](s *Server, f func() T) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return f()
}

// nextID draws from one sequence, so that an id of one kind never finds a thing of another.
func (s *Server) nextID() int64 {
	s.lastID++
	return s.lastID
}

func secret(prefix string) string { return prefix + rand.Text() + rand.Text()[:10] }

// find returns the first item that matches, or nil.
func find[T any](items []*T, match func(*T) bool) *T {
	for _, item := range items {
		if match(item) {
			return item
		}
	}
	return nil
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// each never returns nil, so that an empty list is [] in JSON.
func each[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func copies[T any](items []*T) []T { return each(items, func(item *T) T { return *item }) }
