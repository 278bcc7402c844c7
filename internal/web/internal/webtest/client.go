// Package webtest visits pages in tests, with a plain client or a real browser.
package webtest

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"
)

// Check ends the test at an error.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Client keeps cookies and follows redirects.
type Client struct {
	http.Client
	// Header is added to each request.
	Header http.Header
	tb     testing.TB
}

// NewClient returns a client without cookies.
func NewClient(tb testing.TB) *Client {
	jar, err := cookiejar.New(nil)
	Check(tb, err)
	return &Client{Client: http.Client{Jar: jar}, Header: http.Header{}, tb: tb}
}

// StopAt returns a client with the same cookies that follows no redirect to a path with this prefix.
func (c Client) StopAt(prefix string) *Client {
	c.CheckRedirect = func(next *http.Request, _ []*http.Request) error {
		if strings.HasPrefix(next.URL.Path, prefix) {
			return http.ErrUseLastResponse
		}
		return nil
	}
	return &c
}

// Answer is a response that has been read.
type Answer struct {
	Status int
	Header http.Header
	URL    *url.URL
	Body   string
	tb     testing.TB
}

// Get fetches an address.
func (c *Client) Get(address string) Answer {
	c.tb.Helper()
	return c.do(http.MethodGet, address, nil)
}

// Post sends a form.
func (c *Client) Post(address string, form url.Values) Answer {
	c.tb.Helper()
	return c.do(http.MethodPost, address, strings.NewReader(form.Encode()))
}

func (c *Client) do(method, address string, form io.Reader) Answer {
	c.tb.Helper()
	request, err := http.NewRequestWithContext(c.tb.Context(), method, address, form)
	Check(c.tb, err)
	if request.Header = c.Header.Clone(); form != nil {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	response, err := c.Do(request)
	Check(c.tb, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	Check(c.tb, err)
	return Answer{response.StatusCode, response.Header, response.Request.URL, string(body), c.tb}
}

// Want ends the test unless the answer has the status and each text.
func (a Answer) Want(status int, texts ...string) Answer {
	a.tb.Helper()
	if a.Status != status {
		a.tb.Fatalf("%s: status %d, want %d\n%s", a.URL, a.Status, status, a.content())
	}
	for _, text := range texts {
		if !strings.Contains(a.Body, text) {
			a.tb.Fatalf("%s lacks %q\n%s", a.URL, text, a.content())
		}
	}
	return a
}

// Lacks ends the test if the answer has one of the texts.
func (a Answer) Lacks(texts ...string) Answer {
	a.tb.Helper()
	for _, text := range texts {
		if strings.Contains(a.Body, text) {
			a.tb.Fatalf("%s has %q\n%s", a.URL, text, a.content())
		}
	}
	return a
}

func (a Answer) content() string {
	content := a.Body[max(0, strings.Index(a.Body, "<main>")):]
	return content[:min(len(content), 3000)]
}
