package fakegithub

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const maxRequestBytes = 8 << 20

// An object is JSON on its way out. Payloads are spelled out here, and not
// taken from a client's types, so that nulls stay and a client's gaps show.
type object = map[string]any

// A call is one API request. Its handler runs under the server's lock.
type call struct {
	*http.Request
	s          *Server
	route      route
	body       []byte
	credential string
	token      *token
	repo       *Repo
	// lost says that the reply will not be sent.
	lost bool
}

type reply struct {
	status int
	// body is sent as it is if it is []byte, and otherwise as JSON.
	body   any
	header http.Header
}

// Calls counts API requests by route, refused ones included. A route is named
// as in "POST /issues/{n}/comments", without /repos/{owner}/{repo} in front.
type Calls map[string]int

// Reads counts the GET requests.
func (c Calls) Reads() int { return c.sum(true) }

// Writes counts all other requests, those for tokens too.
func (c Calls) Writes() int { return c.sum(false) }

func (c Calls) sum(reads bool) (total int) {
	for name, count := range c {
		if strings.HasPrefix(name, "GET ") == reads {
			total += count
		}
	}
	return total
}

// Calls returns the counts since the start or ResetCalls.
func (s *Server) Calls() Calls { return read(s, func() Calls { return maps.Clone(s.calls) }) }

// ResetCalls sets the counts to zero.
func (s *Server) ResetCalls() { s.set(func() { clear(s.calls) }) }

func (s *Server) serveAPI(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if err != nil {
		refuse(http.StatusRequestEntityTooLarge, "Request body is too large").encoded().write(w, r)
		return
	}
	c := &call{Request: r, s: s, body: body, route: s.match(r)}
	var answer reply
	s.sendLater(s.change(func() {
		s.calls[c.route.name]++
		answer = c.answer().encoded()
	}))
	if c.lost {
		panic(http.ErrAbortHandler)
	}
	answer.write(w, r)
}

// match finds the request's route and sets its path values.
func (s *Server) match(r *http.Request) route {
	path := strings.TrimPrefix(r.URL.Path, apiPrefix)
	for _, route := range s.routes {
		if route.method != r.Method {
			continue
		}
		if values := route.pattern.FindStringSubmatch(path); values != nil {
			for i, key := range route.pattern.SubexpNames()[1:] {
				r.SetPathValue(key, values[i+1])
			}
			return route
		}
	}
	return route{name: r.Method + " " + path, handle: func(*call) reply { return notFound() }}
}

func (c *call) answer() reply {
	if refusal := c.authorize(); refusal.status != 0 {
		return refusal
	}
	return c.attempt()
}

// authorize returns a refusal, or the zero reply.
func (c *call) authorize() reply {
	s, need := c.s, c.route.need
	scheme, credential, _ := strings.Cut(c.Header.Get("Authorization"), " ")
	c.credential, c.repo = credential, s.repo(c.PathValue("owner"), c.PathValue("repo"))
	switch need {
	case needNothing:
		return reply{}
	case needJWT:
		if !strings.EqualFold(scheme, "bearer") {
			return refuse(http.StatusUnauthorized, "A JSON web token could not be decoded")
		}
		if complaint := s.checkJWT(credential); complaint != "" {
			return refuse(http.StatusUnauthorized, complaint)
		}
		return reply{}
	}
	c.token = s.validToken(credential)
	switch {
	case c.token == nil && scheme != "":
		return refuse(http.StatusUnauthorized, "Bad credentials")
	case c.token == nil && (need == needToken || c.Method != http.MethodGet):
		return refuse(http.StatusUnauthorized, "Requires authentication")
	case c.token != nil && c.token.installation != nil && c.token.installation.suspended:
		return refuse(http.StatusForbidden, "This installation has been suspended")
	case need == needToken:
		return reply{}
	}
	return c.authorizeRepo()
}

// authorizeRepo holds an installation to its permissions on public repositories
// too, so that what passes here also works on private ones.
func (c *call) authorizeRepo() reply {
	switch {
	case c.repo == nil || c.repo.private && !c.token.covers(c.repo):
		return notFound()
	case c.token.covers(c.repo) && !allows(c.token.permissions, c.route.need),
		c.Method != http.MethodGet && !c.installed():
		return forbidden().with("X-Accepted-GitHub-Permissions", strings.NewReplacer(":", "=", "|", "; ").Replace(c.route.need))
	}
	return reply{}
}

// installed says that the caller is the App, with a token for this repository.
func (c *call) installed() bool { return c.token.covers(c.repo) && c.token.installation != nil }

func (c *call) id(key string) int64 {
	id, _ := strconv.ParseInt(c.PathValue(key), 10, 64)
	return id
}

func (c *call) query(key string) string { return c.URL.Query().Get(key) }

// wants says whether a value passes the query's filter of that name.
func (c *call) wants(key string, value any) bool {
	wanted := c.query(key)
	return wanted == "" || wanted == fmt.Sprint(value)
}

func (c *call) decode(body any) bool {
	return len(bytes.TrimSpace(c.body)) == 0 || json.Unmarshal(c.body, body) == nil
}

func ok(body any) reply      { return reply{status: http.StatusOK, body: body} }
func created(body any) reply { return reply{status: http.StatusCreated, body: body} }
func notFound() reply        { return refuse(http.StatusNotFound, "Not Found") }
func badJSON() reply         { return refuse(http.StatusBadRequest, "Problems parsing JSON") }
func broken(err error) reply { return refuse(http.StatusInternalServerError, err.Error()) }

func forbidden() reply {
	return refuse(http.StatusForbidden, "Resource not accessible by integration")
}

func invalid(format string, args ...any) reply {
	return refuse(http.StatusUnprocessableEntity, fmt.Sprintf(format, args...))
}

func refuse(status int, message string) reply {
	return reply{status: status, body: object{"message": message, "status": strconv.Itoa(status),
		"documentation_url": "https://docs.github.com/rest"}}
}

func (r reply) with(key, value string) reply {
	if r.header == nil {
		r.header = http.Header{}
	}
	r.header.Set(key, value)
	return r
}

// encoded turns the body into bytes, which must happen under the lock.
func (r reply) encoded() reply {
	if _, done := r.body.([]byte); done || r.body == nil {
		return r
	}
	data, err := json.Marshal(r.body)
	if err != nil {
		return broken(err).encoded()
	}
	r.body = data
	return r.with("Content-Type", "application/json; charset=utf-8")
}

func (r reply) write(w http.ResponseWriter, request *http.Request) {
	maps.Copy(w.Header(), r.header)
	data, _ := r.body.([]byte)
	if request.Method == http.MethodGet && r.status == http.StatusOK {
		tag := fmt.Sprintf(`W/"%x"`, sha256.Sum256(data))
		w.Header().Set("ETag", tag)
		if request.Header.Get("If-None-Match") == tag {
			w.WriteHeader(http.StatusNotModified)
			return
		}
	}
	w.WriteHeader(r.status)
	_, _ = w.Write(data)
}

func (c *call) pageSize() int {
	size, _ := strconv.Atoi(c.query("per_page"))
	if size < 1 {
		return 30
	}
	return min(size, 100)
}

func (c *call) link(relation, key string, value any) string {
	query := c.URL.Query()
	query.Set(key, fmt.Sprint(value))
	return fmt.Sprintf(`<%s%s?%s>; rel=%q`, c.s.url, c.URL.EscapedPath(), query.Encode(), relation)
}

// paged answers with one page: a bare list, or the list under a key beside its total.
func paged[T any](c *call, key string, items []T, render func(T) object) reply {
	size := c.pageSize()
	last := max(1, (len(items)+size-1)/size)
	page, _ := strconv.Atoi(c.query("page"))
	page = min(max(page, 1), last+1)
	shown := each(items[min((page-1)*size, len(items)):min(page*size, len(items))], render)
	answer := ok(shown)
	if key != "" {
		answer = ok(object{"total_count": len(items), key: shown})
	}
	var links []string
	if page < last {
		links = append(links, c.link("next", "page", page+1), c.link("last", "page", last))
	}
	if page > 1 {
		links = append(links, c.link("prev", "page", page-1), c.link("first", "page", 1))
	}
	if links != nil {
		answer = answer.with("Link", strings.Join(links, ", "))
	}
	return answer
}

func stamp(t time.Time) any {
	if t.IsZero() {
		return nil
	}
	return t.UTC().Format(time.RFC3339)
}

func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

func list[T any](items []T) []T { return append([]T{}, items...) }
